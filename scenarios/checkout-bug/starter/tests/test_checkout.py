import unittest
from datetime import datetime, timedelta

from shop.catalog import Catalog, Code, Product
from shop.checkout import Checkout, QuoteExpired

NOON = datetime.fromisoformat("2030-01-01T12:00+00:00")


class CheckoutTests(unittest.TestCase):
    def setUp(self):
        self.now, self.charges = NOON, []
        catalog = Catalog({"mug": Product(1000)}, {"TENTH": Code(percent=10), "FIVE": Code(amount=500)})
        self.checkout = Checkout(catalog, lambda: self.now, self.charges.append)

    def test_a_quote_is_paid(self):
        self.checkout.pay(self.checkout.quote({"mug": 2}, ["TENTH"]).id)
        self.assertEqual(self.charges, [2299])

    def test_a_quote_expires(self):
        quote = self.checkout.quote({"mug": 1}, [])
        self.now += timedelta(hours=1)
        self.assertRaises(QuoteExpired, self.checkout.pay, quote.id)
