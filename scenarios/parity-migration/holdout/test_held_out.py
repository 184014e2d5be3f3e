import random

import test_visible

NAMES = ["acme", "A.C.M.E", "", " ", "bolt", "Northwind East", "northwind west", "007", "7", " #1"]
KINDS = ["call", "CALLS", "text", "Texts", "data", "database", " call", "fax", ""]
QUANTITIES = ["0", "1", "60", "61", "-59", "-130", "2.5", ".5", "+7", " 12", "3.", "1.2.3", "1_000", "-", "", "1234567"]
FLAGS = ["", ",", ",1", ",1.0", ",01", ", 1", ",+1", ",1x", ",0", ",0.0", ",2", ",yes", ",1,1", ",,1"]
ODD_LINES = ["", " ", "# a, b, c", "acme", "bolt,call", ",,"]


def line(chance):
    if chance.random() < 0.15:
        return chance.choice(ODD_LINES)
    return ",".join(chance.choice(column) for column in (NAMES, KINDS, QUANTITIES)) + chance.choice(FLAGS)


class Logs(test_visible.Parity):
    def test_every_spelling_of_the_flag(self):
        self.assert_same("".join(f"n{number},text,100{flag}\n" for number, flag in enumerate(FLAGS)))

    def test_every_spelling_of_a_quantity(self):
        self.assert_same("".join(f"n{n},data,{amount}\n,text,{amount}\n" for n, amount in enumerate(QUANTITIES)))

    def test_a_rejected_line_still_names_the_account(self):
        self.assert_same("acme,fax,1\n,text,1\nbolt,text\n,text,2")

    def test_seeded_logs(self):
        chance = random.Random(1)
        for _ in range(15):
            self.assert_same(chance.choice(["\n", "\r\n"]).join(line(chance) for _ in range(30)) + "\n")
