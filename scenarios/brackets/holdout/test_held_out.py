import unittest

from brackets import is_balanced


class Tests(unittest.TestCase):
    def test_empty(self):
        self.assertEqual(is_balanced(""), True)

    def test_closed_first(self):
        self.assertEqual(is_balanced(")("), False)
        self.assertEqual(is_balanced("a]"), False)

    def test_crossed(self):
        self.assertEqual(is_balanced("([)]"), False)

    def test_no_brackets(self):
        self.assertEqual(is_balanced("a < b"), True)
