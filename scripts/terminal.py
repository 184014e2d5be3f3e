"""Runs a program in a pseudo-terminal, for the benchmark and the README's screenshot."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time
from pathlib import Path


def create_environment(home: Path) -> dict[str, str]:
    return {"HOME": str(home), "PATH": os.environ["PATH"], "TERM": "xterm-256color"}


class Terminal:
    def __init__(
        self, argv: list[str], directory: Path, env: dict[str, str], size: tuple[int, int] = (200, 50)
    ) -> None:
        self.controller, device = pty.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        self.process = subprocess.Popen(
            argv, cwd=directory, env=env, stdin=device, stdout=device, stderr=device, start_new_session=True
        )
        os.close(device)

    def read(self, timeout: float) -> bytes:
        try:
            return os.read(self.controller, 1 << 20) if select.select([self.controller], [], [], timeout)[0] else b""
        except OSError:  # The program has ended.
            return b""

    def read_for(self, seconds: float) -> bytes:
        deadline, output = time.perf_counter() + seconds, b""
        while (remaining_seconds := deadline - time.perf_counter()) > 0:
            output += self.read(remaining_seconds)
        return output

    def wait_for_text(self, text: str) -> None:
        deadline, output = time.perf_counter() + 30, b""
        while text.encode() not in output:
            if time.perf_counter() > deadline:
                raise TimeoutError(f"timed out after 30 s waiting for {text!r}")
            output = output[-200:] + self.read(0.1)

    def send_keys(self, keys: str) -> None:
        os.write(self.controller, keys.encode())

    def get_cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def close(self) -> None:
        self.send_keys("\x03")
        while self.process.poll() is None:
            self.read(0.05)
        os.close(self.controller)
