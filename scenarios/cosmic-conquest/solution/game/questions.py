"""A question validates itself, so the bank and an LLM are held to one standard."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter, field_validator


class Question(BaseModel):
    text: str = Field(min_length=1)
    options: list[str]
    answer: int = Field(ge=0, le=3, strict=True)
    source: str = "bank"

    @field_validator("options")
    @classmethod
    def four_different(cls, options: list[str]) -> list[str]:
        if not len(options) == len(set(options)) == 4:
            raise ValueError("give four different options")
        return options


def bank() -> Iterator[Question]:
    entries = Path(__file__).with_name("questions.json").read_bytes()
    return cycle(TypeAdapter(list[Question]).validate_json(entries))
