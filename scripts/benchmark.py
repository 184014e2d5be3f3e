"""Measures twintrack under load, against a mock model server on loopback. Linux only.

Usage: benchmark.py target/release/twintrack [screen] [frames] [trials] [log] [repository]
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from terminal import Terminal, create_environment

Replies = Callable[[Any], Iterator[list[Any]]]
ANSWER = {"content": "answer.txt\n```\n42\n```\n"}


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that disconnects in mid-stream is expected."""


class BenchmarkEnvironment:
    """A directory with a scenario, and a mock model whose replies are batches of deltas."""

    def __init__(self, program: str, generate_replies: Replies) -> None:
        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
                for batch in generate_replies(request):
                    chunks = (json.dumps({"choices": [{"delta": delta}]}) for delta in batch)
                    self.wfile.write("".join(f"data: {chunk}\n\n" for chunk in chunks).encode())
                end = {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": {"completion_tokens": 1}}
                self.wfile.write(f"data: {json.dumps(end)}\n\ndata: [DONE]\n\n".encode())

        server = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.temporary = tempfile.TemporaryDirectory()
        self.directory, self.program = Path(self.temporary.name), program
        self.env = create_environment(self.directory)
        address = f"http://127.0.0.1:{server.server_port}/v1"
        self.write_file("config.toml", f'[providers.lab]\nprotocol = "openai-chat"\nbase_url = "{address}"\n')
        self.write_file("task/scenario.toml", 'title = "Load"\nshow = ["answer.txt"]\n')
        self.write_file("task/spec.md", "Write 42 into answer.txt.")
        self.write_file(
            "task/rubric.toml", '[[check]]\nid = "1"\ntitle = "42"\nkind = "command"\nrun = "grep 42 answer.txt"'
        )

    def write_file(self, path: str, text: str) -> None:
        (self.directory / path).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / path).write_text(text)

    def build_argv(self, command_line: str) -> list[str]:
        race = "run task --config config.toml --model lab/m"
        return [self.program, *command_line.replace("RACE", race).split()]

    def start_in_terminal(self, command_line: str) -> Terminal:
        return Terminal(self.build_argv(command_line), self.directory, self.env)

    def time_command(self, command_line: str) -> float:
        started = time.perf_counter()
        subprocess.run(
            self.build_argv(command_line), cwd=self.directory, env=self.env, stdout=subprocess.DEVNULL, check=True
        )
        return time.perf_counter() - started

    def read_records(self, run: str) -> list[Any]:
        return [json.loads(line) for line in (self.directory / run / "events.jsonl").read_bytes().splitlines()]


def get_event_kind(record: Any) -> str:
    """An event is a string if it has no payload, and otherwise an object with one key."""
    event = record["event"]
    return event if isinstance(event, str) else str(next(iter(event)))


def format_p99(seconds: list[float]) -> str:
    return f"{sorted(seconds)[len(seconds) * 99 // 100] * 1e3:.0f} ms (n={len(seconds)})"


def measure_screen(program: str, rate: int) -> None:
    """Each marker is a character used once, so its first appearance in the output is when it reached the screen."""
    sent: dict[str, float] = {}
    markers, stop = map(chr, range(0x4E00, 0x9FFF)), threading.Event()

    def generate_replies(_: Any) -> Iterator[list[Any]]:
        started, tick = time.perf_counter(), 0
        while not stop.is_set():
            tick += 1
            batch = [{"content": "a " if index % 2 else "b"} for index in range(rate // 200)]
            if tick % 20 == 0:
                marker = next(markers)
                sent[marker] = time.perf_counter()
                batch.append({"content": marker + "\n"})
            yield batch
            time.sleep(max(0, started + tick / 200 - time.perf_counter()))

    environment = BenchmarkEnvironment(program, generate_replies)
    terminal = environment.start_in_terminal("RACE" + " --track agent" * 8)
    terminal.read_for(1)
    sent.clear()
    cpu, started, tokens = terminal.get_cpu_seconds(), time.perf_counter(), []
    while time.perf_counter() < started + 8:
        output = terminal.read(0.1).decode(errors="ignore")
        now = time.perf_counter()
        tokens += [now - sent.pop(marker) for marker in list(sent) if marker in output]
    cores = (terminal.get_cpu_seconds() - cpu) / (time.perf_counter() - started)
    missed = sum(timestamp < time.perf_counter() - 0.5 for timestamp in list(sent.values()))
    terminal.send_keys("h")
    keys = []
    for index, key in enumerate(map(chr, range(0xAC00, 0xAC00 + 200))):
        terminal.read_for(0.01 + index % 7 * 0.003)
        pressed = time.perf_counter()
        terminal.send_keys("\x7f" + key)
        terminal.wait_for_text(key)
        keys.append(time.perf_counter() - pressed)
    stop.set()
    terminal.wait_for_text("Verdict")
    terminal.read_for(2)
    cpu = terminal.get_cpu_seconds()
    terminal.read_for(3)
    idle = max(0, terminal.get_cpu_seconds() - cpu)
    terminal.close()
    print(f"8 tracks at {rate} deltas/s: token to screen p99 {format_p99(tokens)}, {missed} markers never shown;")
    print(
        f"  key to screen p99 {format_p99(keys)}; {cores:.2f} cores; finished screen {idle * 1e3:.1f} ms of CPU in 3 s"
    )


def measure_frames(program: str, line_count: int) -> None:
    environment = BenchmarkEnvironment(
        program, lambda _: iter([[{"content": f"line {number} of the reply\n"} for number in range(line_count)]])
    )
    terminal = environment.start_in_terminal("RACE --track raw")
    terminal.wait_for_text("Verdict")
    terminal.send_keys("b")
    terminal.read_for(1)
    cpu = terminal.get_cpu_seconds()
    for key in "kj" * 100:
        terminal.send_keys(key)
        terminal.read_for(0.02)
    print(f"{line_count} lines: {(terminal.get_cpu_seconds() - cpu) / 200 * 1e3:.2f} ms of CPU a frame")
    terminal.close()


def sum_tree_memory(pid: int) -> int:
    """Proportional set size in KiB, so that pages which the processes share count once."""
    try:
        own_kib = Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]
        children = [
            child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
        ]
    except (OSError, IndexError):
        return 0
    return int(own_kib) + sum(sum_tree_memory(int(child)) for child in children)


def get_other_cpu_seconds() -> float:
    """The machine's CPU time minus this script's, because sandbox teardown is not attributed to any process."""
    user, nice, system, _idle, _waiting, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK") - time.process_time()


def measure_trials(program: str, trial_count: int) -> None:
    def generate_replies(request: Any) -> Iterator[list[Any]]:
        for _tick in range(25):
            time.sleep(0.1)
            yield [{"content": "word "}] * 5
        if request["messages"][-1]["role"] == "user":
            call = {"name": "shell", "arguments": json.dumps({"command": "echo 42 > answer.txt"})}
            yield [{"tool_calls": [{"index": 0, "id": "1", "function": call}]}]

    environment = BenchmarkEnvironment(program, generate_replies)
    race = f"RACE --track harness --trials {trial_count} --jobs {trial_count}"
    single_seconds = environment.time_command("RACE --track harness")
    before = get_other_cpu_seconds()
    parallel_seconds = environment.time_command(race)
    cpu = get_other_cpu_seconds() - before
    # In a run of its own, because measuring memory takes CPU.
    process, peak = (
        subprocess.Popen(
            environment.build_argv(race), cwd=environment.directory, env=environment.env, stdout=subprocess.DEVNULL
        ),
        0,
    )
    while process.poll() is None:
        peak = max(peak, sum_tree_memory(process.pid))
        time.sleep(0.05)
    print(
        f"{trial_count} trials at once: {parallel_seconds:.2f} s, {parallel_seconds / single_seconds:.2f} times one ({single_seconds:.2f} s); {cpu:.1f} s of CPU; {peak >> 10} MiB"
    )


def measure_log(program: str, event_count: int) -> None:
    environment = BenchmarkEnvironment(program, lambda _: iter([[ANSWER]]))
    environment.time_command("RACE --track raw --out run")
    with (environment.directory / "run/events.jsonl").open("r+") as file:
        records, timestamp = environment.read_records("run"), 0
        for record in records:
            copies = event_count if get_event_kind(record) == "delta" and timestamp == 0 else 1
            for index in range(copies):
                timestamp += copies > 1
                if copies > 1:
                    record["event"]["delta"]["text"] = f"word {index}" + (" " if index % 8 else "\n")
                file.write(json.dumps({**record, "at": timestamp}, separators=(",", ":")) + "\n")
    parse, report = (
        environment.time_command("export run --format csv --out csv"),
        environment.time_command("report run"),
    )
    started = time.perf_counter()
    terminal = environment.start_in_terminal("replay run")
    terminal.wait_for_text("REPLAY")
    opened = time.perf_counter()
    terminal.send_keys("]")
    terminal.wait_for_text("Verdict")
    at_end = time.perf_counter()
    terminal.send_keys("\x1b[D")
    terminal.wait_for_text("stream")
    seeks = f"seek to the end {at_end - opened:.2f} s, back {time.perf_counter() - at_end:.2f} s"
    terminal.close()
    print(
        f"{event_count} events: read once {parse:.2f} s; report {report:.2f} s; open {opened - started:.2f} s; {seeks}"
    )


def measure_repository(program: str, file_count: int) -> None:
    answers = iter([{"content": "answer.txt\n```\n41\n```\n"}, ANSWER])
    environment = BenchmarkEnvironment(program, lambda _: iter([[next(answers)]]))
    for index in range(file_count):
        environment.write_file(f"task/starter/package{index // 100}/module{index}.py", f"VALUE = {index}\n" * 100)
    started = time.perf_counter()
    subprocess.run(["cp", "-r", "task/starter", "copy"], cwd=environment.directory, check=True)
    copy = time.perf_counter() - started
    environment.write_file("loop.toml", "[parts]\ngate = true\nfindings = true\n")
    total_seconds = environment.time_command("RACE --track loop.toml --out run")

    def list_event_times(kind: str, value: str | None = None) -> list[float]:
        matching = (record for record in environment.read_records("run") if get_event_kind(record) == kind)
        return [record["at"] / 1e3 for record in matching if value is None or record["event"][kind] == value]

    checks, checkpoints, gates = (
        list_event_times("phase", "check"),
        list_event_times("checkpoint"),
        list_event_times("gate_finished"),
    )
    print(
        f"{file_count} files: cp -r {copy:.2f} s; start {list_event_times('call_started')[0] - list_event_times('track_started')[0]:.2f} s;"
        f" checkpoint {checkpoints[0] - checks[0]:.2f} s; first gate {gates[0] - checkpoints[0]:.2f} s;"
        f" second gate {gates[1] - checkpoints[1]:.2f} s; whole run {total_seconds:.2f} s"
    )


SIZES = [
    (measure_screen, [200, 2_000]),
    (measure_frames, [100, 100_000]),
    (measure_trials, [20, 200]),
    (measure_log, [100_000, 1_000_000]),
    (measure_repository, [2_000, 20_000]),
]

if __name__ == "__main__":
    for measure, sizes in SIZES:
        if measure.__name__.removeprefix("measure_") in sys.argv[2:] or len(sys.argv) == 2:
            for size in sizes:
                measure(os.path.abspath(sys.argv[1]), size)
