import decimal
import doctest
import importlib
import io
import logging
import os
import random
import runpy
import subprocess
import sys
import tempfile
import unittest
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import mock_open, patch

import pytest
import zoo
from zoo import *


class Surroundings(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.money = Money(3)

    def test_assertions(self):
        self.assertAlmostEqual(self.money, 3.00000001)
        self.assertIsInstance(self.money, Money)
        self.assertCountEqual(Stack([1, 2]), [2, 1])
        self.assertRaisesRegex(Full, "0 fit", Cage(size=0).add, 1)

    @patch("builtins.input", side_effect=["Ada"])
    @patch("sys.stdout", new_callable=io.StringIO)
    def test_patched_input(self, stdout, input_):
        greet()
        self.assertEqual(stdout.getvalue(), "Hello Ada\n")
        input_.assert_called_once_with("Name? ")

    def test_patched_print_and_stdin(self):
        with patch("builtins.print") as print_, patch("sys.stdin", io.StringIO("Ben\n")):
            greet()
        print_.assert_any_call("Hello", "Ben")

    def test_patched_libraries(self):
        with patch("random.randint", return_value=-1):
            self.assertEqual(roll(), -1)
        with patch("zoo.random.randint", return_value=-2):
            self.assertEqual(roll(), -2)
        self.assertGreater(roll(), 0)
        with patch("time.sleep") as sleep, patch.object(zoo, "datetime") as clock:
            self.assertIs(nap(), clock.date.today.return_value)
        sleep.assert_called_once_with(100)

    def test_patched_files_and_builtins(self):
        with patch("builtins.open", mock_open(read_data="a,4\nb,5\n")), patch("builtins.sum", wraps=sum) as sum_:
            self.assertEqual(total("none.csv"), 9)
        sum_.assert_called_once()

    def test_patched_methods(self):
        with patch.object(Cage, "add", autospec=True) as add:
            cage = Cage()
            cage.add(1)
        add.assert_called_once_with(cage, 1)
        with patch.object(cage, "add", wraps=cage.add) as spy:
            evaluate("cage.add(2)", cage=cage)
        self.assertEqual((spy.call_count, cage.animals), (1, [2]))

    def test_warnings_and_logs(self):
        with self.assertWarns(DeprecationWarning), self.assertLogs("zoo", "INFO") as logs:
            old()
        self.assertEqual(logs.output, ["INFO:zoo:old called"])


def test_capsys(capsys, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt: "Cy")
    print("before")
    zoo.greet()
    assert capsys.readouterr() == ("before\nHello Cy\n", "done\n")


def test_capfd(capfd):
    zoo.shout()
    assert capfd.readouterr().out == "from a child\n"


def test_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("ZOO", "open")
    monkeypatch.setattr(sys, "argv", ["zoo", "-v"])
    monkeypatch.setitem(zoo.RATES, "a", 9)
    monkeypatch.chdir(tmp_path)
    with decimal.localcontext() as context:
        context.prec = 3
        third = zoo.evaluate("one / 3", one=decimal.Decimal(1))
    found = zoo.evaluate("os.environ['ZOO'], sys.argv, rate('a'), os.getcwd()")
    assert found == ("open", ["zoo", "-v"], 9, str(tmp_path)) and str(third) == "0.333"


def test_settings_are_undone():
    assert zoo.evaluate("os.environ.get('ZOO'), rate('a')") == (None, 1)


def test_seeds():
    random.seed(4)
    expected = random.randint(1, 1000)
    random.seed(4)
    assert zoo.roll() == expected


def test_warnings_and_logs(caplog):
    with caplog.at_level(logging.INFO), pytest.warns(DeprecationWarning, match="use new"):
        zoo.old()
    assert caplog.messages == ["old called"]
    with warnings.catch_warnings(), pytest.raises(DeprecationWarning):
        warnings.simplefilter("error")
        zoo.old()


def test_files_go_both_ways(tmp_path):
    for number in range(3):
        (tmp_path / "in.csv").write_text(f"a,{number}\n")
        assert zoo.total(tmp_path / "in.csv") == number
    zoo.save(tmp_path / "new" / "out.json", [1])
    assert (tmp_path / "new" / "out.json").read_text() == "[1]"
    zoo.evaluate("os.remove(path)", path=str(tmp_path / "in.csv"))
    assert os.listdir(tmp_path) == ["new"]


def test_a_file_that_is_still_open():
    with tempfile.NamedTemporaryFile("w") as file:
        for count in (1, 2):
            print("a,1", file=file, flush=True)
            assert zoo.total(file.name) == count


def test_data_beside_the_tests():
    assert zoo.total(Path(__file__).parent / "data" / "small.csv") == 3


def test_running_the_file(monkeypatch):
    done = subprocess.run([sys.executable, "zoo.py"], input="4", capture_output=True, text=True, check=True)
    monkeypatch.setattr(sys, "stdin", io.StringIO("5"))
    with redirect_stdout(io.StringIO()) as printed:
        runpy.run_path("zoo.py", run_name="__main__")
    assert (done.stdout, printed.getvalue()) == ("8\n", "10\n")


def test_reading_the_file():
    assert os.path.isfile("zoo.py") and "def rate" in Path("zoo.py").read_text()
    assert doctest.testmod(zoo) == (0, 1)


def test_importing_again():
    first = importlib.import_module("zoo")
    with patch.dict(sys.modules):
        del sys.modules["zoo"]
        assert importlib.import_module("zoo").Money is not first.Money
