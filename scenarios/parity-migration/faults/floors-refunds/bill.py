"""Turns a usage log into a bill, exactly as legacy/bill.awk does."""

from __future__ import annotations

import math
import re
import sys
from dataclasses import dataclass, field

RATES = {"call": 7, "text": 3, "data": 0.35}
NUMBER = re.compile(r" *[-+]?(\d+\.?\d*|\.\d+) *")


@dataclass
class Account:
    cents: float = 0
    used: dict[str, float] = field(default_factory=dict)


def leading_number(text: str) -> float:
    found = NUMBER.match(text)
    return float(found[0]) if found else 0


def shown(number: float | None) -> str:
    """As awk prints a value: nothing for one that was never set."""
    if number is None:
        return ""
    return str(int(number)) if number == int(number) else f"{number:.6g}"


def with_flag(cost: float, flag: str) -> float:
    value = float(flag) if NUMBER.fullmatch(flag) else flag
    if value == 1:
        return cost / 2
    return cost + 1 if value else cost


def read(lines: list[str]) -> tuple[dict[str, Account], list[int]]:
    accounts: dict[str, Account] = {}
    rejected, name = [], ""
    for number, line in enumerate(lines, 1):
        if not line or line.startswith("#"):
            continue
        fields = line.split(",")
        if len(fields) < 3:
            rejected.append(number)
            continue
        name = re.sub("[ .]", "", fields[0].upper()) or name
        kind = fields[1][:4].lower()
        if not name or kind not in RATES:
            rejected.append(number)
            continue
        quantity = leading_number(fields[2])
        if kind == "call":
            quantity = math.floor((quantity + 59) / 60)
        account = accounts.setdefault(name[:8], Account())
        account.cents += with_flag(quantity * RATES[kind], "".join(fields[3:4]))
        account.used[kind] = account.used.get(kind, 0) + quantity
    return accounts, rejected


def main() -> int:
    accounts, rejected = read(sys.stdin.read().splitlines())
    dues = []
    # Of equals, the latest account comes first.
    for name, account in sorted(accounts.items(), key=lambda entry: int(entry[1].cents))[::-1]:
        due, used = int(account.cents + 0.5), account.used
        amounts = [used.get("call", 0), used.get("text"), used.get("data", 0) / 1024]
        print(f"{name:8} {int(due / 100):5}.{int(math.fmod(due, 100)):02}", *map(shown, amounts))
        dues.append(due)
    print("total", shown(sum(dues) if dues else None), "from", len(accounts))
    if rejected:
        print("rejected:", *rejected)
    return 3 if rejected else 0


if __name__ == "__main__":
    sys.exit(main())
