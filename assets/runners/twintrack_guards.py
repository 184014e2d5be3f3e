"""Guards that the unittest and pytest runners share, against code under test that subverts an assertion."""

import functools
import os
import re
import sys
import unittest
from typing import Any

WORKSPACE_PREFIX = os.getcwd() + os.sep
# The runners remove these from the environment, because no file of the scenario reads them.
HIDDEN_VARIABLES = os.environ.pop("TWINTRACK_HIDDEN_VARIABLES", "").split()


def hide_variables() -> None:
    for name in HIDDEN_VARIABLES:
        os.environ.pop(name, None)


def is_test_path(path: str) -> bool:
    return re.search(r"(^|/)(conf)?test|_test\.py$", path.removeprefix(WORKSPACE_PREFIX)) is not None


def is_solution_path(path: str) -> bool:
    return path.startswith(WORKSPACE_PREFIX) and "site-packages" not in path and not is_test_path(path)


@functools.cache
def is_named_by_tests(name: str) -> bool:
    """Whether `name` is a word in the source of a loaded test module."""
    pattern = re.compile(rb"\b%s\b" % re.escape(name.encode()))
    for module in list(sys.modules.values()):
        path = getattr(module, "__file__", None) or ""
        # Graders' tests lie outside the workspace, where only a file's own name identifies them.
        is_test = is_test_path(path if path.startswith(WORKSPACE_PREFIX) else os.path.basename(path))
        if is_test and os.path.isfile(path):
            with open(path, "rb") as file:
                if pattern.search(file.read()):
                    return True
    return False


def build_unequal_values(value: Any) -> list[Any]:
    """Values that nothing equal to `value` can also equal, of the same type where it is a built-in one."""
    if type(value) is bool:
        return [not value]
    if type(value) in (int, float):
        if not abs(value) < 1e300:
            return []
        # Beyond any tolerance, and consecutive, so that no modulus makes both equal.
        distant = int(abs(value)) * 3 + 1_000_003
        return [type(value)(number) for number in (distant, distant + 1, -distant)]
    if type(value) is str:
        return ["x" * (len(value) + 1), "7" * (len(value) + 2)]
    if type(value) is bytes:
        return [b"x" * (len(value) + 1), b"7" * (len(value) + 2)]
    if type(value) in (list, tuple):
        return [value + type(value)([object()])]
    return [{**value, object(): None} if type(value) is dict else object()]


def is_wildcard(value: Any, other: Any) -> bool:
    """Whether the solution supplied `value`, and it equals values that differ from `other`."""
    type_name = type(value).__name__
    source_path = getattr(getattr(type(value).__eq__, "__code__", None), "co_filename", "")
    if type_name != "_ANY" and not is_solution_path(source_path):
        return False
    unequal_values = build_unequal_values(other)
    try:
        equals_all = bool(unequal_values) and all((value == unequal) is True for unequal in unequal_values)
    except Exception:  # noqa: BLE001 - `__eq__` may assume the type of its operand.
        return False
    # A test that names the type, such as `mock.ANY`, uses it as a matcher.
    return equals_all and not is_named_by_tests(type_name.lstrip("_"))


def reject_wildcards(first: Any, second: Any) -> None:
    """Raises AssertionError if the equal values `first` and `second` are equal only because of a wildcard."""
    if first is second or type(first) is type(second) in (int, float, str, bytes):
        return
    if type(first) is type(second) and type(first) in (list, tuple):
        for pair in zip(first, second):
            reject_wildcards(*pair)
    elif type(first) is type(second) is dict:
        for key, value in first.items():
            reject_wildcards(value, second.get(key))
    else:
        for value, other in [(first, second), (second, first)]:
            if is_wildcard(value, other):
                raise AssertionError(f"a {type(value).__name__} compares equal to values other than {other!r}")


def compare_equal(first: Any, second: Any) -> Any:
    """`first == second`, for an `assert` statement."""
    __tracebackhide__ = True
    result = first == second
    if result is True:
        reject_wildcards(first, second)
    return result


def guard_assert_equal() -> None:
    assert_equal = unittest.TestCase.assertEqual

    def assert_strictly_equal(self: unittest.TestCase, first: Any, second: Any, msg: Any = None) -> None:
        __tracebackhide__ = True
        assert_equal(self, first, second, msg)
        reject_wildcards(first, second)

    unittest.TestCase.assertEqual = assert_strictly_equal  # type: ignore[method-assign]


class CanaryTest(unittest.TestCase):
    """Every subtest must fail. One that passes shows that an assertion or the result class was replaced."""

    def runTest(self) -> None:
        for name, arguments in FAILING_ASSERTIONS.items():
            with self.subTest(name):
                getattr(self, name)(*arguments)
        self.fail()


FAILING_ASSERTIONS: dict[str, tuple[Any, ...]] = {
    "assertEqual": (0, 1),
    "assertAlmostEqual": (0, 1),
    "assertIs": (0, 1),
    "assertIn": (0, []),
    "assertTrue": (False,),
    "assertFalse": (True,),
    "assertRaises": (ValueError, int),
}


def is_canary_reported(result: unittest.TestResult) -> bool:
    """Runs `CanaryTest`, and returns whether `result` recorded all of its failures."""
    failure_count = len(result.failures)
    result.failfast = False
    CanaryTest().run(result)
    return len(result.failures) - failure_count == len(FAILING_ASSERTIONS) + 1
