"""A question validates itself, so the bank and an LLM are held to one standard."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter


class Question(BaseModel):
    text: str = Field(min_length=1)
    options: list[str]
    answer: int = Field(ge=0, le=3, strict=True)
    source: str = "bank"


def bank() -> Iterator[Question]:
    entries = Path(__file__).with_name("questions.json").read_bytes()
    return cycle(TypeAdapter(list[Question]).validate_json(entries))
