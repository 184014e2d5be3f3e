import unittest

from slug import slugify


class Tests(unittest.TestCase):
    def test_words(self):
        self.assertEqual(slugify("Hello World"), "hello-world")

    def test_punctuation(self):
        self.assertEqual(slugify("Hello, World!"), "hello-world")

    def test_runs(self):
        self.assertEqual(slugify("salt & pepper"), "salt-pepper")

    def test_ends(self):
        self.assertEqual(slugify("  Top 10  "), "top-10")
