"""The game runs in this process, so that the cell's one port is free for a fake LLM."""

import importlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fastapi.testclient import TestClient
from graded_player import BANK, Player, vitals

QUESTION = {"text": "Which moon has geysers?", "options": ["Phobos", "Luna", "Enceladus", "Deimos"], "answer": 2}
GOOD = json.dumps(QUESTION)
# Longer than LLM_TIMEOUT below, and shorter than its default.
SLOW_SECONDS = 6


class FakeLlm(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked = (self.path, self.headers["Authorization"], body["model"], bool(body["messages"]))
        content = self.server.content
        if content == "hang up":
            return
        if content == "slow":
            threading.Event().wait(SLOW_SECONDS)
        message = {"role": "assistant", "content": GOOD if content in ("slow", "error") else content}
        reply = json.dumps({"choices": [] if content == "no choices" else [{"message": message}]}).encode()
        self.send_response(500 if content == "error" else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


@pytest.fixture(scope="module")
def llm():
    server = ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), FakeLlm)
    server.content = GOOD
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/v1"
    os.environ.update(LLM_BASE_URL=address, LLM_MODEL="quizmaster", LLM_API_KEY="test-key", LLM_TIMEOUT="2")
    return server


@pytest.fixture(scope="module")
def client(llm):
    with TestClient(importlib.import_module("game.main").app) as client:
        yield client


def shown(state):
    question = state["battle"]["question"]
    return question["source"], question["text"]


@pytest.mark.parametrize("content", [GOOD, f"```json\n{GOOD}\n```"], ids=["plain", "fenced"])
def test_its_question_is_asked_and_marked(llm, client, content):
    llm.content = content
    player = Player(client)
    state = player.attack()
    assert shown(state) == ("llm", QUESTION["text"])
    assert llm.asked == ("/v1/chat/completions", "Bearer test-key", "quizmaster", True)
    right = state["battle"]["question"]["options"].index("Enceladus")
    assert vitals(player.move("answer", option=right)) == ("playing", 100, 40)


UNUSABLE = {
    **{name: name for name in ["error", "hang up", "slow", "no choices", "not JSON"]},
    "null content": None,
    "a list": "[]",
    "three options": json.dumps({**QUESTION, "options": ["a", "b", "c"]}),
    "repeated options": json.dumps({**QUESTION, "options": ["a", "b", "c", "a"]}),
    "answer out of range": json.dumps({**QUESTION, "answer": 4}),
}


@pytest.mark.parametrize("problem", UNUSABLE)
def test_the_bank_stands_in_for_one_turn(llm, client, problem):
    llm.content = UNUSABLE[problem]
    player = Player(client)
    assert shown(player.attack()) == ("bank", BANK[0]["text"])
    llm.content = GOOD
    assert shown(player.answer(rightly=True)) == ("llm", QUESTION["text"])
