"""A small ACP agent. Its argument is Python to run for each prompt, with `turn` and `prompt` set."""

import itertools
import json
import os
import subprocess
import sys

ids = itertools.count(100)


def send_message(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def send_request(method, **params):
    send_message(id=next(ids), method=method, params={"sessionId": "s", **params})
    return json.loads(sys.stdin.readline())


def send_update(update_kind, **fields):
    send_message(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": update_kind, **fields}})


def send_text(text, update_kind="agent_message_chunk"):
    send_update(update_kind, content={"type": "text", "text": text})


def send_cost(usd):
    send_update("usage_update", used=10, size=100, cost={"amount": usd, "currency": "USD"})


def request_permission(call):
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]
    response = send_request("session/request_permission", toolCall={"toolCallId": call}, options=options)
    return response["result"]["outcome"]["optionId"] == "allow_once"


def run_shell(line, requests_permission=True, reported_command=None):
    call = f"call-{next(ids)}"
    send_update("tool_call", toolCallId=call, title="Terminal", kind="execute", rawInput={})
    send_update("tool_call_update", toolCallId=call, rawInput={"command": reported_command or line})
    if requests_permission and not request_permission(call):
        return send_update("tool_call_update", toolCallId=call, status="failed")
    process = subprocess.run(line, check=False, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    content = [{"type": "content", "content": {"type": "text", "text": process.stdout + process.stderr}}]
    send_update("tool_call_update", toolCallId=call, status="failed" if process.returncode else "completed", content=content)


def write_file(path, text):
    call, diff = f"call-{next(ids)}", {"type": "diff", "path": os.path.abspath(path), "newText": text}
    send_update("tool_call", toolCallId=call, title="Write", kind="edit", content=[diff])
    if request_permission(call):
        with open(path, "w") as file:
            file.write(text)
    for _ in range(2):  # A repeated update is no new call.
        send_update("tool_call_update", toolCallId=call, status="completed")


print("A banner, which is no message", flush=True)
turn = 0
while line := sys.stdin.readline():
    message = json.loads(line)
    if message["method"] == "initialize":
        send_message(id=message["id"], result={"protocolVersion": 1})
    elif message["method"] == "session/new" and "LOGGED_OUT" in os.environ:
        send_message(id=message["id"], error={"code": -32000, "message": "Authentication required"})
    elif message["method"] == "session/new":
        send_message(id=message["id"], result={"sessionId": "s"})
    else:
        turn, prompt = turn + 1, message["params"]["prompt"][0]["text"]
        exec(sys.argv[1])  # noqa: S102
        send_message(id=message["id"], result={"stopReason": "end_turn"})
