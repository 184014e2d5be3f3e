from oldkit import clamp, setting


def tip(settings: dict[str, int], offered: int, bill: int) -> int:
    return clamp(setting(settings, "least_tip", 50), bill, offered)
