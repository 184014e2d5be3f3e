import os
import random

import httpx
import pytest
from graded_player import BANK, Player, held, targets, vitals

CLIENT = httpx.Client(base_url=os.environ["URL"], timeout=20)


@pytest.fixture
def player():
    return Player(CLIENT)


def play(player, answers):
    """Plays to the end, holding each reply against the rules."""
    state, shields, energy, hits, asked = player.state(), 100, 50, 0, 0
    won = held(state)
    while state["status"] == "playing":
        if state["battle"] is None:
            state, energy, hits = player.attack(), energy - 30, 0
        battle, rightly = state["battle"], next(answers)
        assert (battle["question"]["text"], battle["hits"]) == (BANK[asked % len(BANK)]["text"], hits)
        state, asked, hits = player.answer(rightly), asked + 1, hits + rightly
        shields, energy = (shields, min(100, energy + 20)) if rightly else (shields - 25, max(0, energy - 15))
        won |= {battle["sector_id"]} if hits == 2 else set()
        lost = shields == 0 or (hits == 2 and energy < 30)
        status = "victory" if len(won) == len(state["sectors"]) else "defeat" if lost else "playing"
        assert (vitals(state), held(state)) == ((status, shields, energy), won)
        assert (state["battle"] is None) == (hits == 2 or lost)
    return state


def test_victory(player):
    state = play(player, iter([True] * 20))
    assert state["status"] == "victory"
    player.is_refused(409, "answer", option=0)


def test_defeat_by_shields_then_reset(player):
    state = play(player, iter([False] * 4))
    player.is_refused(409, "attack", sector_id=targets(state)[0])
    player.is_refused(409, "answer", option=0)
    assert vitals(player.move("reset")) == ("playing", 100, 50)
    assert player.attack()["battle"]["question"]["text"] == BANK[0]["text"]


def test_defeat_by_lack_of_energy(player):
    assert vitals(play(player, iter([True, False, False, False, True]))) == ("defeat", 25, 20)


@pytest.mark.parametrize("seed", range(6))
def test_mixed_games(player, seed):
    chance = random.Random(seed)
    play(player, iter(lambda: chance.random() < 0.8, None))


def test_moves_out_of_turn(player):
    player.is_refused(409, "answer", option=0)
    state = player.attack()
    for target in targets(state):
        player.is_refused(409, "attack", sector_id=target)


def test_malformed_moves(player):
    player.is_refused(422, "attack")
    player.attack()
    for body in [{}, {"option": 4}, {"option": -1}, {"option": "first"}]:
        player.is_refused(422, "answer", **body)
