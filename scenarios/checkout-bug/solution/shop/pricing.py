from datetime import datetime

from shop.catalog import Catalog, Code

SHIPPING = 499
FREE_SHIPPING_FROM = 5000


class UnknownCode(Exception):
    pass


def look_up(catalog: Catalog, entered: list[str]) -> list[Code]:
    names = list(dict.fromkeys(name.strip().upper() for name in entered))
    for name in names:
        if name not in catalog.codes:
            raise UnknownCode(name)
    return [catalog.codes[name] for name in names]


def applied_codes(codes: list[Code], goods: int, now: datetime) -> list[Code]:
    eligible = [code for code in codes if goods >= code.minimum and (code.ends is None or now < code.ends)]
    best = max(eligible, key=lambda code: code.percent, default=None)
    return [code for code in eligible if code is best or not code.percent]


def discount_on(goods: int, codes: list[Code]) -> int:
    return min(goods, sum((goods * code.percent + 50) // 100 + code.amount for code in codes))


def shipping_for(goods: int, discount: int) -> int:
    return 0 if goods == 0 or goods - discount >= FREE_SHIPPING_FROM else SHIPPING
