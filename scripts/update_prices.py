"""Regenerates assets/prices from genai-prices (MIT licence, https://github.com/pydantic/genai-prices).

uv run --with genai-prices scripts/update_prices.py
"""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path

from genai_prices import types
from genai_prices.data import providers

OUTPUT_DIRECTORY = Path(__file__).resolve().parent.parent / "assets" / "prices"
PROVIDERS = ("anthropic", "deepseek", "google", "groq", "openai", "openrouter")
RATES = {
    "input": "input_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "output": "output_mtok",
}
# These apply on weekdays only, which genai-prices cannot express.
DEEPSEEK_PEAKS = {("01:00:00", "04:00:00"), ("06:00:00", "10:00:00")}

Json = dict[str, object]


def convert_regex(pattern: str) -> Json:
    """Rust's regexes have no lookaround, and compiling one takes longer than a comparison."""
    if lookahead := re.fullmatch(r"\^\(\?!(.*)\)", pattern):
        return {"not": convert_regex(f"^(?:{lookahead[1]})")}
    if re.search(r"\(\?<?[!=]", pattern):
        raise ValueError(f"cannot translate the lookaround in {pattern}")
    prefix = re.match(r"\^((?:[\w/-]|\\\.)+)(?![?*{])", pattern)
    if prefix and "|" not in re.sub(r"\([^()]*\)", "", pattern):
        return {"and": [{"starts_with": prefix[1].replace("\\", "")}, {"regex": pattern}]}
    return {"regex": pattern}


def convert_clause(logic: types.MatchLogic) -> Json:
    match logic:
        case types.ClauseOr():
            return {"or": [convert_clause(inner) for inner in logic.or_]}
        case types.ClauseAnd():
            return {"and": [convert_clause(inner) for inner in logic.and_]}
        case types.ClauseRegex():
            return convert_regex(logic.regex)
        case _:
            return {kind: text.lower() for kind, text in vars(logic).items()}


def get_rate_above(rate: Decimal | types.TieredPrices, tokens: int) -> float:
    if isinstance(rate, types.TieredPrices):
        reached = [tier for tier in rate.tiers if tier.start <= tokens]
        return float(max(reached, key=lambda tier: tier.start).price if reached else rate.base)
    return float(rate)


def iter_tiers(price: types.ModelPrice) -> Iterator[Json]:
    """Yields nothing for a model that is not priced by the token, which leaves its cost unknown."""
    rates = {name: rate for name, attribute in RATES.items() if (rate := getattr(price, attribute, None)) is not None}
    if not {"input", "output"} <= rates.keys():
        return
    starts = {tier.start for rate in rates.values() if isinstance(rate, types.TieredPrices) for tier in rate.tiers}
    for start in sorted({0} | starts):
        above: Json = {"above": start} if start else {}
        yield above | {"price": {name: get_rate_above(rate, start) for name, rate in rates.items()}}


def convert_constraint(
    provider: str, constraint: types.StartDateConstraint | types.TimeOfDateConstraint | None
) -> Json:
    match constraint:
        case None:
            return {}
        case types.StartDateConstraint():
            return {"from": constraint.start_date.isoformat()}
        case types.TimeOfDateConstraint():
            times = (constraint.start_time, constraint.end_time)
            if any(time.utcoffset() for time in times):
                raise ValueError(f"{provider} has hours that are not in UTC")
            hours = tuple(f"{time:%H:%M:%S}" for time in times)
            return {"hours": hours, "weekdays_only": provider == "deepseek" and hours in DEEPSEEK_PEAKS}


def convert_model(provider: str, model: types.ModelInfo) -> Json:
    periods = model.prices if isinstance(model.prices, list) else [types.ConditionalPrice(prices=model.prices)]
    prices = [
        convert_constraint(provider, period.constraint) | tier
        for period in periods
        for tier in iter_tiers(period.prices)
    ]
    window: Json = {"context_window": model.context_window} if model.context_window else {}
    return {"names": convert_clause(model.match)} | window | {"prices": prices}


def main() -> None:
    source = f"genai-prices {version('genai-prices')}, (c) Pydantic Services Inc., MIT licence"
    heading = f'"source": "{source}", "generated": "{datetime.now(UTC):%Y-%m-%d}"'
    for provider in providers:
        if provider.id in PROVIDERS:
            lines = (json.dumps(convert_model(provider.id, model), separators=(",", ":")) for model in provider.models)
            models = ",\n".join(lines)
            (OUTPUT_DIRECTORY / f"{provider.id}.json").write_text(
                f'{{{heading}, "models": [\n{models}\n]}}\n', encoding="utf-8"
            )


if __name__ == "__main__":
    main()
