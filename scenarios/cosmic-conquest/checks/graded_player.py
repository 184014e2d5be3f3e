"""Plays the game over HTTP, knowing only the spec."""

import json
from pathlib import Path

BANK = json.loads(Path("game/questions.json").read_text(encoding="utf-8"))


def targets(state):
    held = [sector for sector in state["sectors"] if sector["held"]]
    return sorted({name for sector in held for name in sector["neighbours"]} - {sector["id"] for sector in held})


def held(state):
    return {sector["id"] for sector in state["sectors"] if sector["held"]}


def vitals(state):
    return state["status"], state["shields"], state["energy"]


class Player:
    def __init__(self, client):
        self.client = client
        self.move("reset")

    def state(self):
        return self.accepted(self.client.get("/api/game/state"))

    def move(self, name, **body):
        return self.accepted(self.client.post(f"/api/game/{name}", json=body or None))

    def attack(self):
        return self.move("attack", sector_id=targets(self.state())[0])

    def answer(self, rightly):
        text = self.state()["battle"]["question"]["text"]
        right = next(entry["answer"] for entry in BANK if entry["text"] == text)
        return self.move("answer", option=right if rightly else (right + 1) % 4)

    def is_refused(self, status, name, **body):
        before = self.state()
        response = self.client.post(f"/api/game/{name}", json=body)
        assert response.status_code == status, f"{name} {body} answered {response.status_code}, not {status}"
        assert response.json().get("detail"), f"the refusal of {name} {body} has no detail"
        after = self.state()
        same = vitals(after) == vitals(before) and all(after[key] == before[key] for key in ("battle", "sectors"))
        assert same, f"the refused {name} {body} changed the game"

    @staticmethod
    def accepted(response):
        assert response.status_code == 200, f"{response.url.path} answered {response.status_code}: {response.text}"
        return response.json()
