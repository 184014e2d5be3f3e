"""The expected values are what the starter returns."""

import unittest
from datetime import date

from billing import invoice, rent, statement, tips
from people import attendance, directory, greeting, leave
from stock import expiry, labels, levels, reorder
from web import basket, pager, progress, search


class Behaviour(unittest.TestCase):
    def test_billing_invoice(self):
        self.assertEqual(invoice.line("Refund", -120050), "Refund: ($1200.50)")

    def test_billing_rent(self):
        self.assertEqual(rent.due(date(2030, 1, 3), date(2030, 1, 3), 100), 100)
        self.assertEqual(rent.due(date(2030, 1, 9), date(2030, 1, 3), 100), 0)

    def test_billing_tips(self):
        self.assertEqual(tips.tip({"least_tip": 0}, 10, 900), 50)
        self.assertEqual(tips.tip({}, 10, 30), 50)

    def test_billing_statement(self):
        self.assertEqual(statement.balances([100000, -300000]), ["$1000.00", "($2000.00)"])
        self.assertEqual(statement.balances([]), [])

    def test_people_directory(self):
        self.assertEqual(directory.listing(list("abcdefgh"), 0), ["a", "b", "c"])
        self.assertEqual(directory.listing(["Strauss", "Strauß", "STRAUSS"], 1), ["Strauss", "Strauß"])

    def test_people_leave(self):
        self.assertEqual(leave.workdays(date(2030, 1, 7), date(2030, 1, 7)), 1)
        self.assertEqual(leave.workdays(date(2030, 1, 5), date(2030, 1, 6)), 0)

    def test_people_greeting(self):
        self.assertEqual(greeting.greet({"nickname": "", "name": "Ada"}), "Hello, Ada")
        self.assertEqual(greeting.greet({"name": ""}), "Hello, friend")

    def test_people_attendance(self):
        self.assertEqual(attendance.rate(2, date(2030, 1, 1), date(2030, 1, 3)), 66)
        self.assertEqual(attendance.rate(0, date(2030, 1, 5), date(2030, 1, 1)), 0)

    def test_stock_levels(self):
        self.assertEqual(levels.fullness(199, 200), 99)
        self.assertEqual(levels.fullness(-1, 10), 0)

    def test_stock_reorder(self):
        self.assertEqual(reorder.quantity(20, 10, 4), 10)

    def test_stock_labels(self):
        self.assertEqual(labels.streets(["Hauptstraße", "Hauptstrasse"]), "Hauptstraße / Hauptstrasse")

    def test_stock_expiry(self):
        self.assertEqual(expiry.last_days(date(2030, 1, 9), date(2030, 1, 9)), [9])
        self.assertEqual(expiry.last_days(date(2030, 1, 9), date(2030, 1, 1)), [])

    def test_web_search(self):
        self.assertEqual(search.results(list("abcdefgh"), {"size": 0}), ["a", "b", "c", "d", "e"])
        self.assertEqual(search.results(list("abcdefgh"), {"page": -2}), ["a", "b", "c", "d", "e"])

    def test_web_pager(self):
        self.assertEqual(pager.has_more(list("abcdefgh"), -4), True)
        self.assertEqual(pager.has_more([], 0), False)

    def test_web_progress(self):
        self.assertEqual(progress.bar(999, 1000), "#########.")
        self.assertEqual(progress.bar(0, 0), "..........")

    def test_web_basket(self):
        self.assertEqual(basket.summary([90000, 20000]), "2 for $1100.00")
        self.assertEqual(basket.summary([-5]), "1 for ($0.05)")
