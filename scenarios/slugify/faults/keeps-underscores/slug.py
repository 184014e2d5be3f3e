import re


def slugify(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower()).strip("-")
