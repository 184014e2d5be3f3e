"""Runs the unittest tests in the given directories or files against the working directory, and writes $JUNIT.

After `--`, the arguments are those of `python -m unittest` instead.
"""

import os
import re
import sys
import unittest
from typing import Any
from xml.etree import ElementTree

RUNNERS_DIRECTORY = os.path.dirname(__file__)
# Isolated mode leaves the script's directory out of `sys.path`.
sys.path.append(RUNNERS_DIRECTORY)
import twintrack_guards as guards


def list_tests(suite: unittest.TestSuite) -> list[unittest.TestCase]:
    return [case for test in suite for case in (list_tests(test) if isinstance(test, unittest.TestSuite) else [test])]


def discover_tests(path: str) -> unittest.TestSuite:
    directory, pattern = (path, "test*.py") if os.path.isdir(path) else os.path.split(path)
    return unittest.TestLoader().discover(directory or ".", pattern)


class TestCollector(unittest.TestProgram):
    """Reads unittest's own command line, and only collects the tests."""

    test: unittest.TestSuite

    def runTests(self) -> None:
        pass


def select_tests(arguments: list[str]) -> unittest.TestSuite:
    if arguments[:1] == ["--"]:
        return TestCollector(module=None, argv=["unittest", *arguments[1:]]).test
    return unittest.TestSuite(discover_tests(path) for path in arguments or ["."])


def shorten_trace(trace: str) -> str:
    """The assertion and the solution's frames, without unittest's own or characters that XML cannot hold."""
    directories = "|".join(re.escape(path) for path in [os.path.dirname(unittest.__file__), RUNNERS_DIRECTORY])
    runner_frame = rf' *File "({directories})/.*\n( {{4}}.*\n)*'
    heading = rf'^Traceback .*\n(  File "(?!{re.escape(os.getcwd())}).*\n)?'
    # Below a short comparison, a diff is redundant.
    diff = r"(?m)^(AssertionError: [^\[\n]{1,80} != [^\[\n]{1,80}\n)([-+?] .*\n)+"
    shortened = re.sub(diff, r"\1", re.sub(heading, "", re.sub(runner_frame, "", trace)))
    return "".join(character for character in shortened if character.isprintable() or character == "\n")


class RecordingResult(unittest.TextTestResult):
    """Records each success, because a test that never started has no failure either."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.successes: list[str] = []

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        self.successes.append(test.id())


def get_framework_methods() -> dict[str, object]:
    classes = [unittest.TestCase, unittest.TestSuite, unittest.TestResult, unittest.TextTestResult]
    return {f"{cls.__name__}.{name}": value for cls in classes for name, value in vars(cls).items() if callable(value)}


def build_report(test_ids: list[str], result: RecordingResult) -> ElementTree.Element:
    root = ElementTree.Element("testsuite")
    cases = {}
    for test_id in dict.fromkeys(test_ids):
        class_name, _, name = test_id.rpartition(".")
        cases[test_id] = ElementTree.SubElement(root, "testcase", classname=class_name, name=name)
        if class_name.startswith("unittest.loader."):
            cases[test_id].set("scope", "suite")
    unexpected = [(test, "passed, though it was expected to fail") for test in result.unexpectedSuccesses]
    failures, skips = result.failures + result.errors + unexpected, result.skipped + result.expectedFailures
    for tag, outcomes in [("failure", failures), ("skipped", skips)]:
        for test, text in outcomes:
            # A subtest is reported under its test; a failed set-up belongs to none.
            test_id = getattr(test, "test_case", test).id()
            if test_id not in cases:
                cases[test_id] = ElementTree.SubElement(root, "testcase", name=test_id, scope="suite")
            ElementTree.SubElement(cases[test_id], tag).text = shorten_trace(text)
    # The id of a set-up is "setUpClass (module.Class)" or "setUpModule (module)".
    skipped_prefixes = tuple(test.id().partition("(")[2].rstrip(")") + "." for test, _ in result.skipped)
    for test_id, case in cases.items():
        if len(case) == 0 and test_id not in result.successes:
            case.set("status", "notrun" if test_id.startswith(skipped_prefixes) else "unreached")
    return root


def main() -> int:
    report_path = os.environ.pop("JUNIT")
    guards.hide_variables()
    guards.guard_assert_equal()
    methods = get_framework_methods()
    # Isolated mode also ignores $PYTHONPATH.
    python_path = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    sys.path[:0] = [os.getcwd(), *python_path]
    suite = select_tests(sys.argv[1:])
    test_ids = [test.id() for test in list_tests(suite)]
    result = unittest.TextTestRunner(stream=sys.stdout, buffer=True, resultclass=RecordingResult).run(suite)
    current_methods = get_framework_methods()
    replaced = [name for name, method in methods.items() if current_methods.get(name) is not method]
    if replaced or not isinstance(result, RecordingResult):
        print(f"RuntimeError: the code under test replaced part of unittest: {', '.join(replaced)}")
        return 1
    report, is_successful = build_report(test_ids, result), result.wasSuccessful()
    result.dots = result.showAll = False
    if not guards.is_canary_reported(result):
        print("RuntimeError: the code under test replaced part of unittest: a failing test was not reported")
        return 1
    ElementTree.ElementTree(report).write(report_path, encoding="utf-8")
    return 0 if is_successful else 1


if __name__ == "__main__":
    exit_code = main()
    sys.stdout.flush()
    sys.stderr.flush()
    # Skips atexit handlers and threads, which could replace the report or the exit code.
    os._exit(exit_code)
