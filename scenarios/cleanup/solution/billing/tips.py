from kit import clamp, setting


def tip(settings: dict[str, int], offered: int, bill: int) -> int:
    least = setting(settings, "least_tip", 0) or 50
    return clamp(offered, least, max(least, bill))
