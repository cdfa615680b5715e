import unittest

from ranges import merge


class Merge(unittest.TestCase):
    def test_joins_ranges_that_touch(self):
        self.assertEqual(merge([(6, 7), (1, 2), (2, 4)]), [(1, 4), (6, 7)])

    def test_keeps_the_end_of_a_range_that_holds_another(self):
        self.assertEqual(merge([(1, 10), (2, 3), (5, 6)]), [(1, 10)])

    def test_leaves_its_argument_alone(self):
        given = [(5, 6), (1, 2)]
        merge(given)
        self.assertEqual(given, [(5, 6), (1, 2)])
