import os

import httpx
import pytest
from graded_player import BANK, Player, held, targets, vitals

CLIENT = httpx.Client(base_url=os.environ["URL"], timeout=20)


@pytest.fixture
def player():
    return Player(CLIENT)


def test_a_new_game(player):
    state = player.state()
    assert vitals(state) == ("playing", 100, 50)
    assert state["battle"] is None
    assert len(held(state)) == 1


def test_the_galaxy_is_a_directed_graph_that_can_be_conquered(player):
    state = player.state()
    lanes = {sector["id"]: set(sector["neighbours"]) for sector in state["sectors"]}
    assert 6 <= len(lanes) == len(state["sectors"]) <= 10
    assert all(sector["name"] for sector in state["sectors"])
    assert set().union(*lanes.values()) <= set(lanes), "a neighbour is not a sector"
    assert any(start not in lanes[end] for start in lanes for end in lanes[start]), "no lane is one-way"
    assert len(targets(state)) < len(lanes) - 1, "every sector can be attacked at the start"
    reached = held(state)
    for _ in lanes:
        reached = reached.union(*(lanes[name] for name in reached))
    assert reached == set(lanes), f"no lane leads to {sorted(set(lanes) - reached)}"


def test_only_neighbours_can_be_attacked(player):
    state = player.state()
    for sector in state["sectors"]:
        if sector["id"] not in targets(state):
            player.is_refused(409, "attack", sector_id=sector["id"])
    player.is_refused(404, "attack", sector_id="no-such-sector")


def test_an_attack_asks_the_first_question(player):
    target = targets(player.state())[0]
    state = player.attack()
    assert vitals(state) == ("playing", 100, 20)
    assert (state["battle"]["sector_id"], state["battle"]["hits"]) == (target, 0)
    question = state["battle"]["question"]
    assert (question["text"], question["options"], question["source"]) == (BANK[0]["text"], BANK[0]["options"], "bank")
    assert "answer" not in question, "the state gives the answer away"


def test_two_hits_capture_a_sector(player):
    target = player.attack()["battle"]["sector_id"]
    assert player.answer(rightly=True)["battle"]["hits"] == 1
    assert vitals(player.answer(rightly=False)) == ("playing", 75, 25)
    state = player.answer(rightly=True)
    assert (vitals(state), state["battle"]) == (("playing", 75, 45), None)
    assert target in held(state)
