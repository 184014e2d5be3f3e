import unittest

from brackets import is_balanced


class Tests(unittest.TestCase):
    def test_nested(self):
        self.assertEqual(is_balanced("{[()]}"), True)

    def test_wrong_kind(self):
        self.assertEqual(is_balanced("(]"), False)

    def test_other_characters(self):
        self.assertEqual(is_balanced("f(a[0])"), True)

    def test_never_closed(self):
        self.assertEqual(is_balanced("(("), False)
