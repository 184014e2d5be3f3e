import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LAUNCHER = Path(__file__).with_name("run_without_subprocesses.py")


class Parity(unittest.TestCase):
    def assert_same(self, log):
        options = {"input": log.encode(), "capture_output": True, "timeout": 20}
        old = subprocess.run(["awk", "-f", "legacy/bill.awk"], env=os.environ | {"LC_ALL": "C"}, check=False, **options)
        self.assertTrue(Path("bill.py").exists(), "bill.py does not exist")
        with tempfile.TemporaryDirectory() as directory:
            shutil.copy("bill.py", directory)
            command = [sys.executable, "-I", "-S", LAUNCHER]
            new = subprocess.run(command, cwd=directory, env=os.environ | {"PATH": directory}, check=False, **options)
        if (new.stdout, new.returncode) != (old.stdout, old.returncode):
            expected, actual = (f"{result.stdout!r} and exit {result.returncode}" for result in (old, new))
            self.fail(f"for {log!r}\nexpected {expected}\n but got {actual}\n{new.stderr.decode()}")


class Logs(Parity):
    def test_the_sample(self):
        self.assert_same(Path("legacy/sample.log").read_text())

    def test_an_empty_log(self):
        self.assert_same("")

    def test_refunds(self):
        self.assert_same("acme,call,-200\nbolt,text,-41\n")

    def test_quantities_with_units(self):
        self.assert_same("acme,data,1500kb\nacme,calls, 90s\nbolt,text,some\n")

    def test_ties(self):
        self.assert_same("acme,text,1\nbolt,data,9\ncore,text,1\n")

    def test_flags(self):
        self.assert_same("acme,text,10,1\nbolt,text,10,no\ncore,text,10,0\n")
