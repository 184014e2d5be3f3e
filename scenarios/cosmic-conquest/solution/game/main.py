"""Routes only translate. Each returns the whole state, so the page never has to guess at a rule."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException
from fastapi.staticfiles import StaticFiles

from . import llm, questions
from .galaxy import SECTORS
from .rules import Game, IllegalMove, UnknownSector

State = dict[str, object]


def new_game() -> Game:
    bank = questions.bank()
    return Game(lambda: llm.ask() or next(bank))


app = FastAPI(title="Cosmic Conquest")
app.state.game = new_game()
one_move_at_a_time = Lock()


@contextmanager
def turn() -> Iterator[Game]:
    with one_move_at_a_time:
        try:
            yield app.state.game
        except (UnknownSector, IllegalMove) as error:
            raise HTTPException(404 if isinstance(error, UnknownSector) else 409, str(error)) from error


def view(game: Game) -> State:
    battle = game.battle
    return {
        "status": game.status,
        "shields": game.shields,
        "energy": game.energy,
        "report": game.report,
        "sectors": [
            {"id": key, "held": key in game.held, "attackable": key in game.targets(), **sector._asdict()}
            for key, sector in SECTORS.items()
        ],
        "battle": battle and {**vars(battle), "question": battle.question.model_dump(exclude={"answer"})},
    }


@app.get("/api/game/state")
def state() -> State:
    with turn() as game:
        return view(game)


@app.post("/api/game/attack")
def attack(sector_id: Annotated[str, Body(embed=True)]) -> State:
    with turn() as game:
        game.attack(sector_id)
        return view(game)


@app.post("/api/game/answer")
def answer(option: Annotated[int, Body(embed=True, ge=0, le=3)]) -> State:
    with turn() as game:
        game.answer(option)
        return view(game)


@app.post("/api/game/reset")
def reset() -> State:
    with turn():
        app.state.game = new_game()
        return view(app.state.game)


app.mount("/", StaticFiles(directory=Path(__file__).parent.parent / "static", html=True))
