"""What the package's tests share. They change the whole machine, so they run only in tests/guest."""

import functools
import json
import os
import re
import subprocess
import time
import unittest
from pathlib import Path
from typing import Any

MANUAL = Path(__file__).resolve().parents[2] / "docs"
PATIENCE = 120 * int(os.environ.get("JAILD_TEST_TIME_SCALE", "1"))
LAYERS = {"namespace", "mount", "cgroup", "identity", "landlock", "seccomp"}

if not Path("/run/guest/job").exists():
    raise SystemExit("These tests install packages and add users: run `scripts/test deb-6.1`.")

PACKAGE = os.environ["JAILD_TEST_PACKAGE"]
NEWER_PACKAGE = os.environ["JAILD_TEST_NEWER_PACKAGE"]


def start(*argv, **options):
    pipe = subprocess.PIPE
    return subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, text=True, cwd="/", **options)


def finish(process, status=0):
    """Ends its input and waits for it. Returns stdout, or stderr where it was meant to fail."""
    out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == status, f"{process.args} exited {process.returncode}:\n{out}{err}"
    return err if status else out


def run(*argv, status=0, **options):
    return finish(start(*argv, **options), status)


def eventually(what, condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.2)
    return found


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def processes(name):
    """The pids of the live processes with this name."""
    found = subprocess.run(["pgrep", "-x", "-r", "DRST", name], capture_output=True, check=False)
    assert found.returncode in (0, 1), found
    return [int(pid) for pid in found.stdout.split()]


@functools.cache
def unpacked():
    """The folder of the package's jaild and jailctl, with nothing installed."""
    run("dpkg-deb", "--extract", PACKAGE, "/opt/jaild")
    Path("/opt/jaild/usr/sbin/jaild").rename("/opt/jaild/usr/bin/jaild")
    return "/opt/jaild/usr/bin"


def doctor_checks(report: str) -> dict[str, Any]:
    """The checks of `jailctl doctor --json`, by name."""
    return {check["name"]: check for check in json.loads(report)["checks"]}


class Case(unittest.TestCase):
    maxDiff = None

    def documented(self, page, name=None):
        """The commands of the blocks that a page of the manual marks as this test's, or the named one's."""
        name = name or self.id().rpartition(".")[2]
        text = (MANUAL / page).read_text()
        blocks = re.findall(rf"^```sh test=\S+::{name}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        self.assertTrue(blocks, f"{page} marks no block for {name}")
        return "".join(blocks)

    def follow(self, page, folder="/"):
        """Runs those commands, as root and so with no need of sudo. Returns their stdout."""
        return run("bash", "-ec", 'sudo() { "$@"; }; cd "$0"\n' + self.documented(page), folder)

    def assert_every_layer_holds(self, probe_json):
        checks = json.loads(probe_json)["checks"]
        self.assertEqual([check for check in checks if not check["passed"]], [])
        self.assertLessEqual(LAYERS, {check["layer"] for check in checks})

    def assert_one_error(self, stderr, *phrases):
        self.assertEqual(len(stderr.splitlines()), 1, stderr)
        for phrase in phrases:
            self.assertIn(phrase, stderr)
