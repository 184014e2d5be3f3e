from datetime import timedelta

import test_visible
from shop.catalog import Product
from shop.pricing import UnknownCode


class Prices(test_visible.Shop):
    def test_half_a_cent_rounds_up(self):
        self.assertEqual([self.quote("TENTH", pen=count).discount for count in (1, 3, 5)], [13, 38, 63])

    def test_only_the_largest_percentage_applies(self):
        self.assertEqual(self.quote("TENTH", "FIVE", "FIFTH", "BIG", mug=3).discount, 1400)

    def test_gift_cards_count_for_nothing_but_their_price(self):
        self.assertEqual(self.quote("FIVE", "BIG", pen=1, card=1).total, 5499)
        self.assertEqual(self.quote("BIG", mug=1, card=1).discount, 0)
        self.assertEqual(self.quote("TENTH", card=1).total, 5000)

    def test_free_shipping_is_reckoned_after_the_discount(self):
        self.assertEqual([self.quote(mug=5).shipping, self.quote("FIVE", mug=5).shipping], [0, 499])

    def test_an_unknown_code(self):
        self.assertRaises(UnknownCode, self.quote, "NOPE", mug=1)

    def test_a_code_is_over_at_its_end(self):
        self.now += timedelta(minutes=5)
        self.assertEqual(self.quote("FLASH", "TENTH", mug=1).discount, 100)


class Quotes(test_visible.Shop):
    def test_the_last_moment(self):
        quote = self.quote(mug=1)
        self.assert_expired_after(quote, minutes=15)
        self.now -= timedelta(microseconds=1)
        self.assertEqual(self.checkout.pay(quote.id).charged, 1499)

    def test_an_applied_code_ends_the_quote(self):
        quote = self.quote("FLASH", mug=1)
        self.assertEqual(quote.expires_at, self.now + timedelta(minutes=5))
        self.assert_expired_after(quote, minutes=5)

    def test_a_code_that_is_not_applied_does_not(self):
        self.assertEqual(self.quote("FLASH", "FIFTH", mug=1).expires_at, self.now + timedelta(minutes=15))

    def test_the_quoted_total_is_charged(self):
        quote = self.quote(mug=1)
        self.catalog.products["mug"] = Product(9000)
        self.checkout.pay(quote.id)
        self.assertEqual(self.charges, [1499])
