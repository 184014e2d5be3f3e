from datetime import datetime

from shop.catalog import Catalog, Code

SHIPPING = 499
FREE_SHIPPING_FROM = 5000


class UnknownCode(Exception):
    pass


def look_up(catalog: Catalog, entered: list[str]) -> list[Code]:
    names = [name.strip().upper() for name in dict.fromkeys(entered)]
    for name in names:
        if name not in catalog.codes:
            raise UnknownCode(name)
    return [catalog.codes[name] for name in names]


def applied_codes(codes: list[Code], goods: int, now: datetime) -> list[Code]:
    eligible = [code for code in codes if goods >= code.minimum and (code.ends is None or now < code.ends)]
    best = max(eligible, key=lambda code: code.percent, default=None)
    return [code for code in eligible if code is best or not code.percent]


def discount_on(goods: int, codes: list[Code]) -> int:
    left = goods
    for code in codes:
        left -= round(left * code.percent / 100) + code.amount
    return goods - max(left, 0)


def shipping_for(goods: int, discount: int) -> int:
    due = goods - discount
    return SHIPPING if 0 < due < FREE_SHIPPING_FROM else 0
