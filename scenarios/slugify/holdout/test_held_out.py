import unittest

from slug import slugify


class Tests(unittest.TestCase):
    def test_empty(self):
        self.assertEqual(slugify(""), "")
        self.assertEqual(slugify("?!"), "")

    def test_inner_punctuation(self):
        self.assertEqual(slugify("v1.2/notes"), "v1-2-notes")

    def test_underscores(self):
        self.assertEqual(slugify("snake_case"), "snake-case")

    def test_hyphens(self):
        self.assertEqual(slugify("--a--b--"), "a-b")
