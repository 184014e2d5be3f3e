from game.questions import Question
from game.rules import Game

RIGHT, WRONG = 0, 1


def play(*answers: int) -> Game:
    game = Game(lambda: Question(text="?", options=list("abcd"), answer=RIGHT))
    for option in answers:
        if not game.battle:
            game.attack(min(game.targets()))
        game.answer(option)
    return game


def test_only_neighbours_can_be_attacked() -> None:
    assert play().targets() == {"vega", "sirius"}


def test_two_hits_capture_a_sector() -> None:
    game = play(RIGHT, WRONG, RIGHT)
    assert (len(game.held), game.shields, game.energy) == (2, 75, 45)


def test_holding_everything_wins() -> None:
    assert play(*[RIGHT] * 12).status == "victory"


def test_losing_the_shields_loses() -> None:
    assert play(*[WRONG] * 4).status == "defeat"
