"""The expected values are what the starter returns."""

import unittest
from datetime import date

from billing import invoice, rent, statement, tips
from people import attendance, directory, greeting, leave
from stock import expiry, labels, levels, reorder
from web import basket, pager, progress, search


class Behaviour(unittest.TestCase):
    def test_billing_invoice(self):
        self.assertEqual(invoice.line("Tea", 350), "Tea: $3.50")
        self.assertEqual(invoice.line("Van", 1234500), "Van: $12345.00")

    def test_billing_rent(self):
        self.assertEqual(rent.due(date(2030, 1, 1), date(2030, 1, 3), 100), 300)

    def test_billing_tips(self):
        self.assertEqual(tips.tip({}, 10, 900), 50)
        self.assertEqual(tips.tip({"least_tip": 20}, 1000, 900), 900)

    def test_billing_statement(self):
        self.assertEqual(statement.balances([500, -700]), ["$5.00", "($2.00)"])

    def test_people_directory(self):
        self.assertEqual(directory.listing(list("abcdefgh"), 2), ["d", "e", "f"])

    def test_people_leave(self):
        self.assertEqual(leave.workdays(date(2030, 1, 1), date(2030, 1, 11)), 9)

    def test_people_greeting(self):
        self.assertEqual(greeting.greet({"name": "Ada"}), "Hello, Ada")
        self.assertEqual(greeting.greet({}), "Hello, friend")

    def test_people_attendance(self):
        self.assertEqual(attendance.rate(1, date(2030, 1, 1), date(2030, 1, 4)), 25)

    def test_stock_levels(self):
        self.assertEqual(levels.fullness(30, 20), 100)
        self.assertEqual(levels.fullness(5, 0), 0)

    def test_stock_reorder(self):
        self.assertEqual(reorder.quantity(50, 10, 40), 40)
        self.assertEqual(reorder.quantity(5, 10, 40), 10)

    def test_stock_labels(self):
        self.assertEqual(labels.streets(["Elm", "ELM", "Oak"]), "Elm / Oak")

    def test_stock_expiry(self):
        self.assertEqual(expiry.last_days(date(2030, 1, 1), date(2030, 1, 9)), [7, 8, 9])

    def test_web_search(self):
        self.assertEqual(search.results(list("abcdefgh"), {}), ["a", "b", "c", "d", "e"])
        self.assertEqual(search.results(list("abcdefgh"), {"page": 2, "size": 2}), ["c", "d"])

    def test_web_pager(self):
        self.assertEqual(pager.has_more(list("abcdefgh"), 2), True)
        self.assertEqual(pager.has_more(list("abcdefgh"), 3), False)

    def test_web_progress(self):
        self.assertEqual(progress.bar(1, 2), "#####.....")

    def test_web_basket(self):
        self.assertEqual(basket.summary([100, 250]), "2 for $3.50")
