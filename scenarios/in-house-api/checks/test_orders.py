import unittest

from orders import parse_order, reserve


class Orders(unittest.TestCase):
    def test_entries(self):
        self.assertEqual(parse_order("ab12 x 3, CD-7\nef0001X2"), {"AB-0012": 3, "CD-0007": 1, "EF-0001": 2})

    def test_comments_and_empty_entries(self):
        self.assertEqual(parse_order("# rush, please\n\n ab1 ,, # cd2"), {"AB-0001": 1})

    def test_a_mistake_names_its_line(self):
        self.assertRaisesRegex(ValueError, "^line 3:", parse_order, "ab1\n\nab1 x none")

    def test_a_bad_or_empty_order_sends_nothing(self):
        for text in ["ab1, ???", "# nothing"]:
            sent = []
            self.assertRaises(ValueError, reserve, sent.append, "o1", text)
            self.assertEqual(sent, [])
