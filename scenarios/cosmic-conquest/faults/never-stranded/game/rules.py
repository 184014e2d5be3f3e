"""The rules know nothing of HTTP or of where questions come from, so tests can play whole games."""

from collections.abc import Callable
from dataclasses import dataclass

from .galaxy import HOME, SECTORS
from .questions import Question

ATTACK_COST = 30
HITS_TO_CAPTURE = 2


class UnknownSector(Exception):
    pass


class IllegalMove(Exception):
    pass


@dataclass
class Battle:
    sector_id: str
    question: Question
    hits: int = 0


class Game:
    def __init__(self, next_question: Callable[[], Question]) -> None:
        self.next_question = next_question
        self.shields, self.energy = 100, 50
        self.held = {HOME}
        self.battle: Battle | None = None
        self.report = "Choose a glowing sector to attack."

    @property
    def status(self) -> str:
        if len(self.held) == len(SECTORS):
            return "victory"
        return "defeat" if self.shields == 0 else "playing"

    def targets(self) -> set[str]:
        return {target for held in self.held for target in SECTORS[held].neighbours} - self.held

    def attack(self, sector_id: str) -> None:
        if sector_id not in SECTORS:
            raise UnknownSector(f"There is no sector {sector_id!r}. Choose from {', '.join(SECTORS)}.")
        if self.status != "playing":
            raise IllegalMove("The game is over. Reset it to play again.")
        if self.battle:
            raise IllegalMove("A battle is under way. Answer its question first.")
        if sector_id not in self.targets():
            raise IllegalMove(f"You cannot attack {sector_id}. Choose from {', '.join(sorted(self.targets()))}.")
        self.battle = Battle(sector_id, self.next_question())
        self.energy -= ATTACK_COST
        self.report = "Two right answers take the sector."

    def answer(self, option: int) -> None:
        if not (battle := self.battle):
            raise IllegalMove("No question is open. Attack a sector, or reset the game.")
        if option == battle.question.answer:
            battle.hits += 1
            self.energy = min(100, self.energy + 20)
            self.report = "Right: a direct hit!"
        else:
            self.shields = max(0, self.shields - 25)
            self.energy = max(0, self.energy - 15)
            self.report = f"Wrong: it was {battle.question.options[battle.question.answer]}."
        if battle.hits == HITS_TO_CAPTURE:
            self.held.add(battle.sector_id)
            self.report = f"Right: {SECTORS[battle.sector_id].name} is yours."
        if battle.hits == HITS_TO_CAPTURE or self.shields == 0:
            self.battle = None
        else:
            battle.question = self.next_question()
