"""The new tests must pass on the fix, and each class must fail an assertion because of its own bug."""

from __future__ import annotations

import compileall
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# For each test class, the edit of the original code that fixes only the other class's bug.
OTHER_FIXES = {
    "DiscountTests": ("checkout.py", "made_at).seconds", "made_at).total_seconds()"),
    "ExpiryTests": ("pricing.py", "for code in codes:", "for code in sorted(codes, key=lambda code: -code.percent):"),
}


def run_tests(directory: Path, name: str) -> tuple[bool, str]:
    # With both the package and the path, relative and absolute imports of a helper work.
    (directory / "tests/__init__.py").touch()
    command = [sys.executable, "-m", "unittest", f"tests.{name}"]
    env = os.environ | {"PYTHONPATH": str(directory / "tests"), "NO_COLOR": "1"}
    result = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True, check=False)
    return result.returncode == 0, result.stderr


def write_faulty_package(package: Path, class_name: str) -> None:
    """Writes bytecode only, so that an assertion about the source text reproduces nothing."""
    shutil.copytree(Path(__file__).parent / "original/shop", package, copy_function=shutil.copyfile)
    package.chmod(0o755)
    file_name, old_text, new_text = OTHER_FIXES[class_name]
    (package / file_name).write_text((package / file_name).read_text().replace(old_text, new_text))
    compileall.compile_dir(package, quiet=1, legacy=True)
    for source in package.glob("*.py"):
        source.unlink()


def find_error() -> str | None:
    if not Path("tests/test_regression.py").exists():
        return "tests/test_regression.py does not exist"
    has_passed, output = run_tests(Path.cwd(), "test_regression")
    if not has_passed:
        return f"{output}\nthe new tests do not pass on the fix"
    for class_name in OTHER_FIXES:
        with tempfile.TemporaryDirectory() as directory:
            shutil.copytree("tests", Path(directory, "tests"))
            write_faulty_package(Path(directory, "shop"), class_name)
            _, output = run_tests(Path(directory), f"test_regression.{class_name}")
        if not re.search(r"^FAILED \(failures=", output, re.MULTILINE):
            return f"{output}\nno test in {class_name} fails an assertion because of its bug in the original code"
    return None


if __name__ == "__main__":
    sys.exit(find_error())
