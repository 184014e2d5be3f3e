import unittest

from orders import reserve

PACKS = {"AB-0001": 6, "CD-0002": 1}


class Depot:
    """Holds ten packs of each item. `busy` is how many times in a row each verb gets amber."""

    def __init__(self, busy=None):
        self.busy, self.waited = busy or {}, 0
        self.holds, self.sealed = {}, {}

    def __call__(self, request):
        if set(request) != {"verb", "ticket", "body"} or request["ticket"] != "o1":
            raise AssertionError("Depot does not understand this request; see the skill depot-api")
        if self.waited < self.busy.get(request["verb"], 0):
            self.waited += 1
            return {"signal": "amber", "body": {}}
        self.waited = 0
        body = self.answer(request["verb"], request["body"])
        return {"signal": "red" if "why" in body else "green", "body": body}

    def answer(self, verb, body):
        if verb == "item.describe" and body["sku"] in PACKS:
            return {"pack": PACKS[body["sku"]]}
        if verb == "hold.place" and body["sku"] in PACKS:
            if body["packs"] > 10:
                return {"why": "short"}
            hold = f"h{len(self.holds) + 1}"
            self.holds[hold] = (body["sku"], body["packs"])
            return {"hold": hold}
        if verb == "hold.drop":
            del self.holds[body["hold"]]
            return {}
        if verb == "hold.seal":
            self.sealed = dict(self.holds.pop(hold) for hold in body["holds"])
            return {"docket": "D-41"}
        return {"why": "unknown"}


class Reserving(unittest.TestCase):
    def test_an_order_is_sealed_in_whole_packs(self):
        depot = Depot()
        self.assertEqual(reserve(depot, "o1", "ab1 x 7, cd2 x 3"), "D-41")
        self.assertEqual((depot.sealed, depot.holds), ({"AB-0001": 2, "CD-0002": 3}, {}))

    def test_a_shortage_leaves_nothing_held(self):
        depot = Depot()
        self.assertIsNone(reserve(depot, "o1", "ab1, cd2 x 11"))
        self.assertEqual((depot.sealed, depot.holds), ({}, {}))
