import unittest
from datetime import datetime, timedelta

from shop.catalog import Catalog, Code, Product
from shop.checkout import Checkout, QuoteExpired

NOON = datetime.fromisoformat("2030-01-01T12:00+00:00")


class Shop(unittest.TestCase):
    def setUp(self):
        self.now, self.charges = NOON, []
        products = {"mug": Product(1000), "pen": Product(125), "card": Product(5000, is_gift_card=True)}
        codes = {
            "TENTH": Code(percent=10),
            "FIFTH": Code(percent=20),
            "FIVE": Code(amount=500),
            "BIG": Code(amount=300, minimum=3000),
            "FLASH": Code(percent=15, ends=NOON + timedelta(minutes=5)),
        }
        self.catalog = Catalog(products, codes)
        self.checkout = Checkout(self.catalog, lambda: self.now, self.charges.append)

    def quote(self, *codes, **cart):
        return self.checkout.quote(cart, list(codes))

    def assert_expired_after(self, quote, **time):
        self.now = NOON + timedelta(**time)
        self.assertRaises(QuoteExpired, self.checkout.pay, quote.id)
        self.assertEqual(self.charges, [])


class Reports(Shop):
    def test_the_order_of_codes_does_not_matter(self):
        self.assertEqual(self.quote("FIVE", "TENTH", mug=2).discount, 700)
        self.assertEqual(self.quote("TENTH", "FIVE", mug=2).discount, 700)

    def test_a_code_counts_once_however_it_is_typed(self):
        self.assertEqual(self.quote("FIVE", " five", mug=2).discount, 500)

    def test_goods_that_cost_nothing_are_still_shipped(self):
        self.assertEqual(self.quote("FIVE", pen=1).total, 499)

    def test_a_day_old_quote_has_expired(self):
        self.assert_expired_after(self.quote(mug=1), days=1, minutes=1)

    def test_a_paid_quote_stays_paid(self):
        quote = self.quote(mug=1)
        order = self.checkout.pay(quote.id)
        self.now += timedelta(hours=1)
        self.assertEqual((self.checkout.pay(quote.id), self.charges), (order, [1499]))
