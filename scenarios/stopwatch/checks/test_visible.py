import unittest

from stopwatch import format_time


class Tests(unittest.TestCase):
    def test_minutes(self):
        self.assertEqual(format_time(65), "1:05")

    def test_seconds(self):
        self.assertEqual(format_time(7), "0:07")

    def test_hours(self):
        self.assertEqual(format_time(3665), "1:01:05")
