import unittest

from ordinal import ordinal


class Tests(unittest.TestCase):
    def test_first_three(self):
        self.assertEqual(ordinal(1), "1st")
        self.assertEqual(ordinal(2), "2nd")
        self.assertEqual(ordinal(3), "3rd")

    def test_plain(self):
        self.assertEqual(ordinal(7), "7th")

    def test_teens(self):
        self.assertEqual(ordinal(12), "12th")

    def test_twenties(self):
        self.assertEqual(ordinal(22), "22nd")
