import unittest

from stopwatch import format_time


class Tests(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(format_time(0), "0:00")

    def test_around_an_hour(self):
        self.assertEqual(format_time(3599), "59:59")
        self.assertEqual(format_time(3600), "1:00:00")

    def test_past_a_day(self):
        self.assertEqual(format_time(90000), "25:00:00")
