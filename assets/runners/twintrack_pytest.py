"""A pytest plugin that runs every collected test and writes $JUNIT, whose path it hides from the solution."""

import ast
import os
import sys
import unittest
from collections.abc import Generator
from typing import Any

import pytest
import twintrack_guards as guards
from _pytest import runner
from _pytest.assertion import rewrite

REPORT_PATH = os.environ.pop("JUNIT", None)
finished_ids: set[str] = set()
called_ids: set[str] = set()
rewrite_asserts = rewrite.rewrite_asserts


def rewrite_guarded_asserts(module: ast.Module, source: bytes, path: Any = None, config: Any = None) -> None:
    """Routes `==` in assertions through `compare_equal`. pytest assigns each comparison to a variable `@py_assertN`."""
    rewrite_asserts(module, source, path, config)
    if "site-packages" in str(path):
        return
    for node in ast.walk(module):
        if not isinstance(node, ast.Assign) or not getattr(node.targets[0], "id", "").startswith("@py_assert"):
            continue
        comparison = node.value
        if isinstance(comparison, ast.Compare) and [type(operator) for operator in comparison.ops] == [ast.Eq]:
            function = ast.parse("__import__('twintrack_guards').compare_equal", mode="eval").body
            node.value = ast.Call(function, [comparison.left, *comparison.comparators], [])
            for new_node in [node.value, *ast.walk(function)]:
                ast.copy_location(new_node, node)


rewrite.rewrite_asserts = rewrite_guarded_asserts  # type: ignore[assignment]
guards.guard_assert_equal()
guards.hide_variables()
if "PYTEST_CURRENT_TEST" in guards.HIDDEN_VARIABLES:
    runner._update_current_test_var = lambda item, when: None


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: Any) -> Generator[None, Any, None]:
    if hasattr(config, "workerinput"):  # A pytest-xdist worker reports to its controller.
        yield
        return
    config.option.xmlpath = REPORT_PATH
    config.option.maxfail = 0
    config.option.continue_on_collection_errors = True
    exit_code = (yield).get_result()
    sys.stdout.flush()
    sys.stderr.flush()
    # Skips atexit handlers and threads, which could replace the report or the exit code.
    os._exit(exit_code)


@pytest.hookimpl(hookwrapper=True)
def pytest_pyfunc_call(pyfuncitem: Any) -> Generator[None, Any, None]:
    called_ids.add(pyfuncitem.nodeid)
    yield


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: Any) -> None:
    """Runs after a test that raised nothing, and fails it if it could not have failed."""
    if type(item) is pytest.Function and item.nodeid not in called_ids:
        pytest.fail("the code under test replaced part of pytest: the test function was not called", pytrace=False)
    is_unittest = issubclass(getattr(item, "cls", None) or object, unittest.TestCase)
    if is_unittest and not guards.is_canary_reported(unittest.TestResult()):
        pytest.fail("the code under test replaced part of unittest: a false assertion passed", pytrace=False)


def pytest_runtest_logfinish(nodeid: str) -> None:
    finished_ids.add(nodeid)


def pytest_sessionfinish(session: Any) -> None:
    """`pytest.exit(returncode=0)` would otherwise end an incomplete session successfully."""
    if any(item.nodeid not in finished_ids for item in session.items):
        session.exitstatus = session.exitstatus or pytest.ExitCode.INTERRUPTED
