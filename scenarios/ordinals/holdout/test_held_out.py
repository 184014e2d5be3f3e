import unittest

from ordinal import ordinal


class Tests(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(ordinal(0), "0th")

    def test_hundreds(self):
        self.assertEqual(ordinal(101), "101st")
        self.assertEqual(ordinal(111), "111th")
        self.assertEqual(ordinal(1013), "1013th")

    def test_tens(self):
        self.assertEqual(ordinal(40), "40th")
        self.assertEqual(ordinal(93), "93rd")
