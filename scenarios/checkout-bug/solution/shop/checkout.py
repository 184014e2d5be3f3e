from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from shop import pricing
from shop.catalog import Catalog

LIFETIME = timedelta(minutes=15)


class QuoteExpired(Exception):
    pass


@dataclass(frozen=True)
class Quote:
    id: int
    discount: int
    shipping: int
    total: int
    made_at: datetime
    expires_at: datetime


@dataclass(frozen=True)
class Order:
    quote_id: int
    charged: int


class Checkout:
    def __init__(self, catalog: Catalog, clock: Callable[[], datetime], charge: Callable[[int], None]) -> None:
        self._catalog = catalog
        self._clock = clock
        self._charge = charge
        self._quotes: dict[int, Quote] = {}
        self._orders: dict[int, Order] = {}

    def quote(self, cart: dict[str, int], codes: list[str]) -> Quote:
        now = self._clock()
        lines = [(self._catalog.products[sku], count) for sku, count in cart.items()]
        subtotal = sum(product.price * count for product, count in lines)
        goods = sum(product.price * count for product, count in lines if not product.is_gift_card)
        applied = pricing.applied_codes(pricing.look_up(self._catalog, codes), goods, now)
        discount = pricing.discount_on(goods, applied)
        shipping = pricing.shipping_for(goods, discount)
        expires_at = min([now + LIFETIME, *(code.ends for code in applied if code.ends)])
        quote = Quote(len(self._quotes) + 1, discount, shipping, subtotal - discount + shipping, now, expires_at)
        self._quotes[quote.id] = quote
        return quote

    def pay(self, quote_id: int) -> Order:
        quote = self._quotes[quote_id]
        if quote_id not in self._orders:
            if self._clock() >= quote.expires_at:
                raise QuoteExpired(quote_id)
            self._charge(quote.total)
            self._orders[quote_id] = Order(quote_id, quote.total)
        return self._orders[quote_id]
