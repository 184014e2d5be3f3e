"""The map is plain data, so that it can be redrawn without touching a rule."""

from typing import NamedTuple


class Sector(NamedTuple):
    name: str
    x: int
    y: int
    neighbours: tuple[str, ...]


HOME = "sol"
SECTORS = {
    "sol": Sector("Sol", 9, 50, ("vega", "sirius")),
    "vega": Sector("Vega", 29, 22, ("rigel", "lyra")),
    "sirius": Sector("Sirius", 27, 76, ("lyra", "antares")),
    "lyra": Sector("Lyra", 48, 50, ("rigel", "antares")),
    "rigel": Sector("Rigel", 68, 20, ("core",)),
    "antares": Sector("Antares", 69, 78, ("core",)),
    "core": Sector("The Core", 90, 48, ()),
}
