import unittest

from initials import initials


class Initials(unittest.TestCase):
    def test_hyphens_separate_parts(self):
        self.assertEqual(initials("Mary-Jane  Watson"), "M.J.W.")
