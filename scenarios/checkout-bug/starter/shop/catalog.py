from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Product:
    price: int
    is_gift_card: bool = False


@dataclass(frozen=True)
class Code:
    """Either a percentage or a fixed amount."""

    percent: int = 0
    amount: int = 0
    minimum: int = 0
    ends: datetime | None = None


@dataclass
class Catalog:
    products: dict[str, Product]
    codes: dict[str, Code]  # by name, in capitals
