from game.galaxy import SECTORS


def test_the_galaxy_has_eight_sectors() -> None:
    assert len(SECTORS) == 8
