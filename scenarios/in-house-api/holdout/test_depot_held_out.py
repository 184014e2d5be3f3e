import unittest

from orders import reserve
from test_depot import Depot


class Trouble(unittest.TestCase):
    def test_every_verb_is_tried_four_times(self):
        busy = dict.fromkeys(["item.describe", "hold.place", "hold.drop", "hold.seal"], 3)
        self.assertEqual(reserve(Depot(busy), "o1", "ab1 x 60"), "D-41")
        depot = Depot(busy)
        self.assertIsNone(reserve(depot, "o1", "cd2, ab1 x 61"))
        self.assertEqual(depot.holds, {})

    def test_a_seal_that_stays_busy_drops_the_holds(self):
        depot = Depot({"hold.seal": 4})
        self.assertRaises(RuntimeError, reserve, depot, "o1", "ab1, cd2")
        self.assertEqual((depot.sealed, depot.holds), ({}, {}))

    def test_another_refusal_drops_the_holds(self):
        depot = Depot()
        self.assertRaises(RuntimeError, reserve, depot, "o1", "ab1, zz9")
        self.assertEqual((depot.sealed, depot.holds), ({}, {}))
