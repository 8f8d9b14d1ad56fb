"""Ordinary unittest. These tests also run with `pytest`, beside an account.py."""

import io
import unittest
from contextlib import redirect_stdout
from unittest.mock import patch

from account import Account, Overdrawn, teller


class AccountTest(unittest.TestCase):
    def setUp(self):
        self.account = Account(10)

    def test_deposit(self):
        self.account.deposit(5)
        self.assertEqual(self.account.balance, 15)

    def test_overdraft(self):
        with self.assertRaises(Overdrawn):
            self.account.withdraw(11)

    def test_transfer(self):
        other = Account(0)
        self.account.transfer(4, other)
        self.assertEqual((self.account.balance, other.balance), (6, 4))

    def test_listener(self):
        changes = []
        self.account.listen(changes.append)
        self.account.withdraw(3)
        self.assertEqual(changes, [-3])

    def test_teller(self):
        with patch("builtins.input", side_effect=["7", "done"]), redirect_stdout(io.StringIO()) as printed:
            teller(self.account)
        self.assertIn("17", printed.getvalue())
