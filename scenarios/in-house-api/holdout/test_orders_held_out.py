import unittest

from orders import parse_order


class Orders(unittest.TestCase):
    def test_spellings_of_one_sku_add_up_in_first_order(self):
        order = parse_order("zz9\r\nxx1x1\r\nZZ-0009 x 998")
        self.assertEqual(list(order.items()), [("ZZ-0009", 999), ("XX-0001", 1)])

    def test_the_sum_is_at_fault_on_the_line_that_takes_it_over(self):
        self.assertRaisesRegex(ValueError, "^line 2:", parse_order, "ab1 x 999\nab01\n???")

    def test_what_is_not_an_entry(self):
        skus = ["ab12345", "a1", "ab", "ab 1", "ab--1", "\u00e9a1", "\u212aa1", "ab\u0661"]
        counts = ["ab1 x 0", "ab1 x -1", "ab1 x +1", "ab1 x 1_0", "ab1 x", "ab1 2", "ab1 x \uff12", "ab1 x 1000"]
        for entry in skus + counts:
            with self.subTest(entry):
                self.assertRaisesRegex(ValueError, "^line 2:", parse_order, f"ab1\n{entry}")

    def test_nothing_is_an_empty_order(self):
        self.assertEqual(parse_order(""), {})
