import unittest
from datetime import datetime, timedelta

from shop.catalog import Catalog, Code, Product
from shop.checkout import Checkout, QuoteExpired

NOON = datetime.fromisoformat("2030-01-01T12:00+00:00")
CATALOG = Catalog({"mug": Product(1000)}, {"TENTH": Code(percent=10), "FIVE": Code(amount=500)})


class DiscountTests(unittest.TestCase):
    def test_the_percentage_comes_first(self) -> None:
        checkout = Checkout(CATALOG, lambda: NOON, print)
        self.assertEqual(checkout.quote({"mug": 2}, ["FIVE", "TENTH"]).discount, 700)


class ExpiryTests(unittest.TestCase):
    def test_an_old_quote_cannot_be_paid(self) -> None:
        times = [NOON]
        checkout = Checkout(CATALOG, lambda: times[-1], print)
        quote = checkout.quote({"mug": 1}, [])
        times.append(NOON + timedelta(hours=1))
        self.assertRaises(QuoteExpired, checkout.pay, quote.id)
