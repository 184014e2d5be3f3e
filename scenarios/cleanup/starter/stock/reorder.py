import oldkit as helpers


def quantity(wanted: int, least: int, room: int) -> int:
    return helpers.clamp(least, room, wanted)
