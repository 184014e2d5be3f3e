import ast
import unittest
from pathlib import Path

FUNCTIONS = {
    "billing/invoice.py": "line(label, cents)",
    "billing/rent.py": "due(first, last, daily)",
    "billing/tips.py": "tip(settings, offered, bill)",
    "billing/statement.py": "balances(changes)",
    "people/directory.py": "listing(names, number)",
    "people/leave.py": "workdays(first, last)",
    "people/greeting.py": "greet(profile)",
    "people/attendance.py": "rate(present, first, last)",
    "stock/levels.py": "fullness(count, capacity)",
    "stock/reorder.py": "quantity(wanted, least, room)",
    "stock/labels.py": "streets(addresses)",
    "stock/expiry.py": "last_days(today, expires)",
    "web/search.py": "results(hits, query)",
    "web/pager.py": "has_more(items, number)",
    "web/progress.py": "bar(done, total)",
    "web/basket.py": "summary(prices)",
}


def list_definitions(path):
    for node in ast.walk(ast.parse(Path(path).read_bytes())):
        if isinstance(node, ast.FunctionDef):
            yield f"{node.name}({', '.join(argument.arg for argument in node.args.args)})"
        elif isinstance(node, (ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)):
            yield type(node).__name__


def is_kit_used(path):
    """Whether the module reads a name that it imports from `kit`."""
    nodes = list(ast.walk(ast.parse(Path(path).read_bytes())))
    imported_names = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            imported_names |= {alias.asname or alias.name for alias in node.names if alias.name == "kit"}
        elif isinstance(node, ast.ImportFrom) and node.module == "kit":
            imported_names |= {alias.asname or alias.name for alias in node.names}
    if "*" in imported_names:
        imported_names |= {signature.partition("(")[0] for signature in list_definitions("kit.py")}
    return any(isinstance(node, ast.Name) and node.id in imported_names for node in nodes)


class Shape(unittest.TestCase):
    def test_no_file_is_added_or_removed(self):
        directories = {Path(path).parent for path in FUNCTIONS}
        paths = [path for directory in directories for path in directory.rglob("*") if path.is_file()]
        self.assertCountEqual(map(str, paths), FUNCTIONS)

    def test_each_module_keeps_exactly_its_functions(self):
        for path, function in FUNCTIONS.items():
            self.assertEqual(list(list_definitions(path)), [function], path)

    def test_each_module_uses_kit(self):
        for path in FUNCTIONS:
            self.assertTrue(is_kit_used(path), f"{path} uses nothing from kit")
