"""Runs a test script as `python3 SCRIPT ARGS` does, but fails if a module of the solution exits during its import."""

import os
import runpy
import sys
import traceback

from twintrack_guards import hide_variables, is_solution_path

hide_variables()
del sys.argv[0]
sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
try:
    runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")
except SystemExit as error:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    # The first two module frames are this file's and the script's.
    for frame in frames[2:]:
        if not error.code and is_solution_path(frame.filename):
            sys.exit(f"RuntimeError: {os.path.relpath(frame.filename)} exited during its import, so no test ran")
    raise
