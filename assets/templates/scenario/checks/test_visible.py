import unittest

from initials import initials


class Initials(unittest.TestCase):
    def test_each_part_gives_a_capital(self):
        self.assertEqual(initials("ada lovelace"), "A.L.")

    def test_no_parts(self):
        self.assertEqual(initials("  "), "")
