"""Grades pure-Python libraries with the tests that Debian ships for them, and compares with pytest.

Each file of tests becomes an assignment, and its library the submission. Only imports are changed,
since the tests move out of the library's package. A file agrees if exactly the same tests pass
both ways. It fails if under 89% do. Run it as root, with `scripts/test python-suites`.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Just below what is reached today, so that a regression shows. The aim is 95%.
FLOOR = 0.89
TIMEOUT = 300
TIMED_OUT = 124
PACKAGES = Path(__file__).with_suffix(".txt")
SETTINGS = '[limits]\nwall = "30s"\nmemory = "1G"\n'
# Runs pytest as the grader does, and prints the tests that pass.
PLAIN = """
import json, os, sys, pytest
passed, other, out = set(), set(), open(os.dup(1), "w")
class Plugin:
    def pytest_runtest_logreport(self, report):
        (passed if report.passed and not hasattr(report, "wasxfail") else other).add(report.nodeid)
os.dup2(2, 1)
sys.path.insert(0, "solution")
pytest.main(["-c", os.devnull, "--rootdir=.", "-pno:cacheprovider", "--tb=no", sys.argv[1]], [Plugin()])
json.dump(sorted(passed - other), out)
out.close()
"""
# Without a network, and as an ordinary user.
CONFINED = ["unshare", "--net", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "-i"]
ENVIRONMENT = ["PATH=/usr/bin", "LANG=C.UTF-8", "PYTHONHASHSEED=0", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]


def is_test(path):
    return path.suffix == ".py" and (path.name.startswith("test_") or path.stem.endswith("_test"))


def unpack(package, into):
    """Not installed, so that the tests' jail can't see the library."""
    into.mkdir()
    subprocess.run(["apt-get", "download", f"python3-{package}"], cwd=into, check=True, capture_output=True)
    subprocess.run(["dpkg", "-x", *into.glob("*.deb"), into], check=True)
    return into / "usr/lib/python3/dist-packages"


def moved_imports(text, package, tests):
    """Makes relative imports absolute, and renames the tests' own package to `tests`."""

    def absolute(match):
        parts = package.split(".")[: len(package.split(".")) + 1 - len(match[2])]
        return f"{match[1]}from {'.'.join(filter(None, [*parts, match[3]]))} import"

    text = re.sub(r"(?m)^(\s*)from (\.+)([\w.]*) import", absolute, text)
    return re.sub(rf"(?m)^(\s*(?:from|import) ){re.escape(tests)}\b", r"\1tests", text) if tests else text


def lay_out(root, test, into):
    """Makes the assignment, and returns the name of its file of tests."""
    folders = [it for it in test.parents if root in it.parents and re.fullmatch("_?tests?", it.name)]
    home = folders[-1] if folders else test.parent
    top = root / test.relative_to(root).parts[0]
    is_left_out = lambda path: path == home and bool(folders) or is_test(path) or not path.exists()
    shutil.copytree(top, into / "solution" / top.name, ignore=lambda at, names: [it for it in names if is_left_out(Path(at, it))])
    (into / "solution" / "README").touch()
    (into / "assignment.toml").write_text(SETTINGS)
    files = [it for it in home.rglob("*") if it.is_file() and (folders or it.suffix != ".py" or is_test(it))]
    needed = [it for it in files if it == test or not is_test(it)]
    for file in needed:
        if file.suffix == ".py":
            imports = " ".join(re.findall(r"(?m)^\s*(?:from|import) .*", file.read_text(errors="replace")))
            needed += [it for it in files if it not in needed and re.search(rf"\b{it.stem}\b", imports)]
    for file in needed:
        target = into / "tests" / file.relative_to(home)
        target.parent.mkdir(parents=True, exist_ok=True)
        dotted = lambda folder: ".".join(folder.relative_to(root).parts)
        if file.suffix == ".py":
            text = file.read_text(errors="surrogateescape")
            target.write_text(moved_imports(text, dotted(file.parent), dotted(home) if folders else ""), errors="surrogateescape")
        else:
            shutil.copy(file, target)
    (into / "tests" / "__init__.py").touch()
    return f"tests/{test.relative_to(home)}"


def plain(assignment, file):
    # In a tmpfs, as a jail's files are, so that folders list in the same order.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        copy = shutil.copytree(assignment, Path(scratch, "copy"))
        subprocess.run(["chown", "-R", "65534", scratch], check=True)
        command = [*CONFINED, *ENVIRONMENT, f"HOME={scratch}", f"TMPDIR={scratch}", "python3", "-B", "-c", PLAIN, file]
        done = subprocess.run(command, cwd=copy, capture_output=True, timeout=TIMEOUT, check=False)
    return {name.partition("::")[2] for name in json.loads(done.stdout or "[]")}


def jailed(jailctl, assignment, file):
    """The tests that pass, and why the others did not."""
    # The reference is ungradable if it fails a test. Only the slower --check then lists them.
    for arguments in ([assignment, assignment / "solution"], ["--check", assignment]):
        command = ["timeout", str(TIMEOUT), jailctl, "grade", "--format", "json", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        cases = json.loads(done.stdout or "{}").get("cases", [])
        if cases or done.returncode == TIMED_OUT:
            break
    prefix = f"{file.removeprefix('tests/')}::"
    own = {it["name"].removeprefix(prefix): it for it in cases if not re.match(r"\S+\.py::", it["name"].removeprefix(prefix))}
    reasons = {name: f"{it['message']} {it.get('staff_note', '')}" for name, it in own.items()}
    return {name for name, it in own.items() if it["verdict"] == "accepted"}, reasons, done.stderr[-400:]


def compare(jailctl, root, test, into):
    """None if no test passes under plain pytest either. Otherwise the count, and the differences."""
    file = lay_out(root, test, into)
    expected = {name if len(name) <= 300 else name[:100] for name in plain(into, file)}
    if not expected:
        return None
    passed, reasons, log = jailed(jailctl, into, file)
    passed = {name if len(name) <= 300 else name[:100] for name in passed}
    return len(expected), {name: reasons.get(name, log) for name in sorted(expected ^ passed)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jailctl")
    parser.add_argument("packages", nargs="*", default=re.findall(r"(?m)^[\w.-]+", PACKAGES.read_text()))
    parser.add_argument("--keep", help="a new folder for the assignments")
    options = parser.parse_args()
    counts = {"files": 0, "agreeing": 0, "tests": 0, "differing": 0, "without a pass": 0}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        work, futures = Path(options.keep or scratch), {}
        work.mkdir(exist_ok=True)
        for package in options.packages:
            root = unpack(package, Path(scratch, package))
            for test in sorted(filter(is_test, root.rglob("*.py"))):
                name = ".".join(test.relative_to(root).with_suffix("").parts)
                futures[name] = pool.submit(compare, options.jailctl, root, test, work / f"{name}.hw")
        for name, future in futures.items():
            if future.result() is None:
                counts["without a pass"] += 1
                continue
            tests, differences = future.result()
            for key, more in zip(counts, (1, not differences, tests, len(differences))):
                counts[key] += more
            if differences:
                print(f"{name}: {len(differences)} of {tests} differ", flush=True)
            for test, reason in list(differences.items())[:2]:
                print(f"    {test[:80]}: {' '.join(reason.split())[:400]}", flush=True)
    print(counts, f"{counts['agreeing'] / counts['files']:.1%} of the files agree")
    sys.exit(counts["agreeing"] < FLOOR * counts["files"])


if __name__ == "__main__":
    main()
