import unittest

from encode import encode


class Tests(unittest.TestCase):
    def test_runs(self):
        self.assertEqual(encode("aaabb"), "3a2b")

    def test_singles(self):
        self.assertEqual(encode("abc"), "abc")

    def test_mixed(self):
        self.assertEqual(encode("aaabcc"), "3ab2c")

    def test_empty(self):
        self.assertEqual(encode(""), "")
