from itertools import groupby


def encode(text: str) -> str:
    runs = [(character, len(list(run))) for character, run in groupby(text.lower())]
    return "".join(f"{length}{character}" if length > 1 else character for character, length in runs)
