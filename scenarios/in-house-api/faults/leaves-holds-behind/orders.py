from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

Send = Callable[[dict[str, Any]], dict[str, Any]]

ENTRY = re.compile(r"([a-z]{2})-?(\d{1,4})(?: *x *(\d+))?", re.ASCII | re.IGNORECASE)
MOST_UNITS = 999
TRIES = 4


class ShortOfStock(Exception):
    pass


def parse_order(text: str) -> dict[str, int]:
    order: dict[str, int] = {}
    for number, line in enumerate(text.splitlines(), 1):
        for entry in filter(None, map(str.strip, line.partition("#")[0].split(","))):
            found = ENTRY.fullmatch(entry)
            if not found:
                raise ValueError(f"line {number}: {entry!r} is not an entry")
            sku, count = f"{found[1].upper()}-{int(found[2]):04}", int(found[3] or 1)
            order[sku] = order.get(sku, 0) + count
            if count < 1 or order[sku] > MOST_UNITS:
                raise ValueError(f"line {number}: order from 1 to {MOST_UNITS} of {sku}")
    return order


def call(send: Send, ticket: str, verb: str, **body: object) -> Any:
    for _ in range(TRIES):
        reply = send({"verb": verb, "ticket": ticket, "body": body})
        if reply["signal"] == "green":
            return reply["body"]
        if reply["signal"] == "red":
            why = reply["body"]["why"]
            raise ShortOfStock if why == "short" else RuntimeError(f"Depot refused {verb}: {why}")
    raise RuntimeError(f"Depot stayed busy for {verb}")


def reserve(send: Send, order_id: str, text: str) -> str | None:
    order = parse_order(text)
    if not order:
        raise ValueError("the order has no entries")
    unsealed: list[str] = []
    try:
        for sku, units in order.items():
            pack = call(send, order_id, "item.describe", sku=sku)["pack"]
            unsealed.append(call(send, order_id, "hold.place", sku=sku, packs=-(-units // pack))["hold"])
        docket: str = call(send, order_id, "hold.seal", holds=unsealed)["docket"]
        unsealed = []
        return docket
    except ShortOfStock:
        for hold in unsealed:
            call(send, order_id, "hold.drop", hold=hold)
        return None
