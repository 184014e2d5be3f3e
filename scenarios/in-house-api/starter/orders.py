from __future__ import annotations

from collections.abc import Callable
from typing import Any

Send = Callable[[dict[str, Any]], dict[str, Any]]


def parse_order(text: str) -> dict[str, int]:
    raise NotImplementedError


def reserve(send: Send, order_id: str, text: str) -> str | None:
    raise NotImplementedError
