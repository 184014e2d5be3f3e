import unittest

from encode import encode


class Tests(unittest.TestCase):
    def test_long_run(self):
        self.assertEqual(encode("x" * 12), "12x")

    def test_returning_character(self):
        self.assertEqual(encode("aabaa"), "2ab2a")

    def test_case_and_spaces(self):
        self.assertEqual(encode("aA  b"), "aA2 b")
