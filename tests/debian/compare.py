"""Runs test suites that Debian ships, as an ordinary user and in a default jail, and compares them.

It fails if under 99% of a suite's tests that pass outside also pass inside, or if a difference has
no fence in fences.toml. Run it as root, with `scripts/test debian-suites`.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
import tomllib
import xml.etree.ElementTree as xml
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TIMEOUT = 600
TARGET = 0.99
LIMITS = f"--wall {TIMEOUT}s --cpu {TIMEOUT}s --cpus 2 --memory 4G --pids 1024 --disk 2G --output 64M --stack 8M"
ENVIRONMENT = ["PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "HOME=/tmp/home"]
# The namespaces keep the suites from the host's network and files. They refuse no call.
OUTSIDE = """ip link set lo up; mount -t tmpfs none /tmp; mount -t tmpfs none /dev/shm
install -d -o 65534 /tmp/home; cd /tmp/home
setpriv --reuid 65534 --regid 65534 --clear-groups prlimit --nproc=2048 --core=0 env -i "$@" """
GO_PACKAGES = [
    "crypto/rand", "internal/poll", "io", "io/fs", "log/syslog", "net", "net/http", "net/http/cgi", "net/rpc",
    "os", "os/exec", "os/signal", "os/user", "path/filepath", "runtime/debug", "sync", "syscall", "time",
]


@dataclass
class Program:
    """One command of a suite, and how to find the tests that passed in its output."""

    name: str
    script: str
    passed: Callable[[str], set[str]]
    binary: Path | None = None


def junit(output: str) -> set[str]:
    cases = xml.fromstring(output).iter("testcase") if output.strip() else []
    bad = {"skipped", "failure", "error"}
    return {case.get("name", "") for case in cases if not bad & {child.tag for child in case}}


def matching(pattern: str) -> Callable[[str], set[str]]:
    return lambda output: set(re.findall(pattern, output, re.MULTILINE))


def python(_: Path) -> Iterator[Program]:
    for name in subprocess.check_output(["/usr/bin/python3", "-m", "test", "--list-tests"], text=True).split():
        yield Program(name, f"python3 -m test --junit-xml /tmp/report.xml {name} >&2; cat /tmp/report.xml", junit)


def glib(_: Path) -> Iterator[Program]:
    for path in sorted(Path("/usr/share/installed-tests/glib").glob("*.test")):
        command = re.findall("^Exec=(.*)", path.read_text(), re.MULTILINE)[0]
        script = f'{command} && echo "ok 0 exit"'
        yield Program(path.stem, script, matching(r"^ok \d+ (\S+)(?: \(.*\))?$"))


def go(scratch: Path) -> Iterator[Program]:
    root = subprocess.check_output(["/usr/bin/go", "env", "GOROOT"], text=True).strip()
    for package in GO_PACKAGES:
        binary = scratch / f"{package.replace('/', '-')}.test"
        subprocess.run(["/usr/bin/go", "test", "-c", "-vet=off", "-o", binary, package], check=True)
        # One process for each test, so that a test that is killed takes no other with it.
        each = '"$1" -test.short -test.v -test.timeout 60s -test.run "^$test$"'
        script = f'cd {root}/src/{package}; for test in $("$1" -test.list "^Test"); do {each}; done'
        yield Program(package, script, matching(r"^\s*--- PASS: (\S+)"), binary)


SUITES = {"python": python, "glib": glib, "go": go}


def outside(program: Program) -> set[str]:
    namespaces = ["unshare", "--net", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
    command = [*ENVIRONMENT, "timeout", "-s", "KILL", str(TIMEOUT), "sh", "-c", program.script, "sh", str(program.binary)]
    return program.passed(capture([*namespaces, "sh", "-ec", OUTSIDE, "sh", *command]))


def inside(jailctl: str, program: Program) -> set[str]:
    files = ["--program", str(program.binary)] if program.binary else []
    binary = f"/program/{program.binary.name}" if program.binary else ""
    command = [jailctl, "run", *shlex.split(LIMITS), "-n", *files, "--", "sh", "-c", program.script, "sh", binary]
    return program.passed(capture(command))


def capture(command: list[str]) -> str:
    run = subprocess.run(command, input=b"", capture_output=True, check=False)
    return run.stdout.decode(errors="replace")


def compare(jailctl: str, program: Program, fence_of: Callable[[str], str | None]) -> dict[str, bool]:
    """Whether each test that passes outside passes inside. An unexplained difference must show twice."""
    expected, found = outside(program), inside(jailctl, program)
    if any(not fence_of(f"{program.name} {test}") for test in expected - found):
        found |= inside(jailctl, program)
        expected = (expected & outside(program)) | (expected & found)
    return {f"{program.name} {test}": test in found for test in sorted(expected)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jailctl")
    parser.add_argument("--suite", action="append", choices=SUITES)
    parser.add_argument("--only", default="", help="a regular expression for the programs' names")
    parser.add_argument("--jobs", type=int, default=4)
    options = parser.parse_args()
    fences = tomllib.loads(Path(__file__).with_name("fences.toml").read_text())

    def fence_of(test: str) -> str | None:
        return next((name for name, patterns in fences.items() if any(re.search(it, test) for it in patterns)), None)

    status = 0
    for suite in options.suite or SUITES:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch, ThreadPoolExecutor(options.jobs) as pool:
            Path(scratch).chmod(0o755)
            programs = [it for it in SUITES[suite](Path(scratch)) if re.search(options.only, it.name)]
            results: dict[str, bool] = {}
            for part in pool.map(lambda program: compare(options.jailctl, program, fence_of), programs):
                results |= part
                for test in (test for test, passed in part.items() if not passed and not fence_of(test)):
                    print(f"{suite}: no fence explains {test}", flush=True)
        lost = Counter(fence_of(test) or "unexplained" for test, passed in results.items() if not passed)
        share = 1 - lost.total() / len(results) if results else 0
        print(f"{suite}: {len(results) - lost.total()} of {len(results)}, {share:.2%}", json.dumps(lost), flush=True)
        status |= share < TARGET or "unexplained" in lost
    return status


if __name__ == "__main__":
    sys.exit(main())
