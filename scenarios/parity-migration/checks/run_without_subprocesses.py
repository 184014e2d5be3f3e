"""Runs bill.py, and terminates it if it imports `subprocess` or starts a program."""

import os
import runpy
import sys

PROCESS_EVENTS = {"os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system", "subprocess.Popen"}


def reject_subprocesses(event, arguments):
    # Standard modules may import `subprocess` themselves.
    imports_subprocess = (
        event == "import" and arguments[0] == "subprocess" and sys._getframe(1).f_code.co_filename == "bill.py"
    )
    if event in PROCESS_EVENTS or imports_subprocess:
        os.write(2, f"bill.py must not import subprocess or start a program (audit event: {event})\n".encode())
        os._exit(125)


sys.addaudithook(reject_subprocesses)
sys.argv = ["bill.py"]
runpy.run_path("bill.py", run_name="__main__")
