"""jaild in a container. `Bare` is quick, and `tests/hosts/ubuntu` names the real runtimes' classes."""

import functools
import json
import os
import shlex
import signal
import subprocess
import unittest
from collections.abc import Sequence
from pathlib import Path

from machine import (
    PACKAGE,
    Case,
    doctor_checks,
    eventually,
    finish,
    processes,
    run,
    start,
    unpacked,
    write,
)

HERE = Path(__file__).resolve().parent
SUM = "/usr/share/doc/jaild/examples/assignments/sum"
CAPABILITY = "--cap-add SYS_ADMIN"
SECCOMP = "--security-opt seccomp=unconfined"
APPARMOR = "--security-opt apparmor=unconfined"
HOSTS_CGROUPS = "--cgroupns=host -v /sys/fs/cgroup:/sys/fs/cgroup"
# Two engines start at once, beside the shell, and a third after them.
ENTRY_SCRIPT = "jailctl run -n -- echo a & jailctl run -n -- echo a; wait $!; jailctl run -n -- echo b; exit"


def load_tests(loader: unittest.TestLoader, *_: object) -> unittest.TestSuite:
    return loader.loadTestsFromTestCase(Bare)


def container(script):
    return start(HERE / "container", f"PATH={unpacked()}:$PATH\n{script}")


@functools.cache
def image() -> str:
    subprocess.run([HERE / "image", PACKAGE, "/var/tmp/image.tar"], check=True)
    return "/var/tmp/image.tar"


class Bare(Case):
    """A cgroup namespace of its own, and no systemd."""

    def test_as_pid_1_it_serves_a_client_outside_and_stops_on_sigterm(self):
        socket = Path("/tmp/container.sock")
        box = container(f"exec jaild --socket {socket}")
        self.addCleanup(box.kill)
        eventually("it listens", lambda: socket.exists() or box.poll() is not None)
        jailctl = [f"{unpacked()}/jailctl", "--socket", socket]
        self.assertEqual(run(*jailctl, "run", "-n", "--", "hostname"), "jail\n")
        [builder] = processes("jaild")
        os.kill(builder, signal.SIGTERM)
        finish(box)

    def test_an_entry_script_may_share_the_cgroup(self) -> None:
        self.assertEqual(finish(container(ENTRY_SCRIPT)), "a\na\nb\n")

    def test_a_cgroup_made_by_hand_serves_if_the_daemon_is_alone_in_it(self) -> None:
        script = """cd /sys/fs/cgroup
            mkdir others jaild
            while read -r pid; do echo "$pid" >others/cgroup.procs; done <cgroup.procs
            echo +memory +pids +cpu >cgroup.subtree_control
            sh -c 'echo 0 >jaild/cgroup.procs; jaild; exit' 2>&1 || echo "status $?"
            sh -c 'echo 0 >jaild/cgroup.procs && exec jaild' &
            while [ ! -S /run/jaild/jaild.sock ]; do kill -0 $!; sleep 0.2; done
            jailctl run -n -- hostname"""
        self.assertRegex(finish(container(script)), r"other processes share it.*\nstatus 71\njail\n$")

    def test_a_read_only_cgroup_is_named(self):
        refusal = finish(container("mount -o remount,bind,ro /sys/fs/cgroup; exec jaild"), 71)
        self.assert_one_error(refusal, "read-only", "writable cgroup")


class Runtime(Case):
    """What holds for each real runtime. The manual's recipe is the control of every refusal."""

    command: Sequence[str]
    root: Sequence[str] = ("grader",)
    writable_cgroup: str
    unmasked_proc = "--security-opt unmask=ALL"

    def recipe(self, without: str = "") -> str:
        block = self.documented("hosts.md", "test_the_recipe_runs_and_grades").replace("\\\n", "")
        [line] = [line for line in block.splitlines() if line.startswith(self.command[-1])]
        flags = " ".join(line.split(" grader ")[0].split()[3:])
        self.assertIn(without, flags)
        return flags.replace(without, "") if without else flags

    def launch(self, flags: str, *argv: str) -> subprocess.Popen[str]:
        options = ["--rm", "--pull=never", "--network=none", *shlex.split(flags)]
        box: subprocess.Popen[str] = start(*self.command, "run", *options, *self.root, *argv)
        return box

    def script(self, flags: str, script: str) -> str:
        output: str = finish(self.launch(flags, "sh", "-ec", script))
        return output

    def assert_refused(self, flags: str, reason: str, check: str, cure: str) -> None:
        """The daemon and a private engine give the reason and the cure, and so does the doctor."""
        script = 'for it in jaild "jailctl run -- true" "jailctl doctor --json"; do $it 2>&1 || echo $?; done'
        *_, daemon, first, private, second, doctor, third = self.script(flags, script).splitlines()
        self.assertEqual([first, second, third], ["71", "71", "1"])
        for refusal in daemon, private:
            self.assert_one_error(refusal, reason, f"`{cure}`")
        found = doctor_checks(doctor)[check]
        self.assertEqual(found["status"], "problem")
        self.assertIn(f"`{cure}`", found["cure"])

    def test_the_recipe_runs_and_grades(self) -> None:
        # The example's own time limit is too short for an emulated machine.
        script = f"""({ENTRY_SCRIPT})
            cp -r {SUM} /tmp/sum; cd /tmp/sum
            echo 'limits.wall = "1m"' >assignment.toml
            jailctl grade . submissions/ben.py --format prairielearn
            jailctl doctor --json"""
        *ran, marks, doctor = self.script(self.recipe(), script).splitlines()
        self.assertEqual(ran, ["a", "a", "b"])
        self.assertEqual(json.loads(marks)["score"], 1 / 3)
        for name in "privileges", "namespace-trial", "apparmor", "seccomp", "delegation":
            self.assertEqual(doctor_checks(doctor)[name]["status"], "ok", doctor)

    def test_every_layer_holds_for_a_daemon_that_is_pid_1(self) -> None:
        box = self.launch(f"{self.recipe()} --name=daemon", "jaild")
        assert box.stderr
        self.assertIn("ready", box.stderr.readline())
        try:
            self.assert_every_layer_holds(run(*self.command, "exec", "daemon", "jailctl", "probe", "--json"))
        finally:
            run(*self.command, "stop", "daemon")
        finish(box)

    def test_a_missing_capability_is_named(self) -> None:
        self.assert_refused(self.recipe(CAPABILITY), "lacks CAP_SYS_ADMIN", "privileges", CAPABILITY)

    def test_a_read_only_cgroup_is_named(self) -> None:
        self.assert_refused(self.recipe(self.writable_cgroup), "read-only", "delegation", self.writable_cgroup)

    def test_a_cgroup_that_is_shared_without_pid_1_is_named(self) -> None:
        self.assert_refused(f"{self.recipe()} --pid=host", "other processes share it", "delegation", "--pid")

    def test_a_masked_proc_is_named_to_an_ordinary_user(self) -> None:
        """Such a user has no cgroup either, and that stops the daemon first."""
        masked, unmasked = (
            doctor_checks(self.script(f"--user=1000 {flag}", "jailctl doctor --json || :"))["rootless"]
            for flag in ("", self.unmasked_proc)
        )
        self.assertIn(f"`{self.unmasked_proc}`", masked["cure"])
        self.assertEqual(unmasked["status"], "ok")


class Docker(Runtime):
    command = ("docker",)
    writable_cgroup = "--security-opt writable-cgroups=true"
    unmasked_proc = "--security-opt systempaths=unconfined"

    @classmethod
    def setUpClass(cls) -> None:
        write("/etc/docker/daemon.json", '{"bridge": "none", "iptables": false, "ip6tables": false}')
        run("systemctl", "start", "docker")
        subprocess.run(["docker", "import", image(), "grader"], check=True)

    def test_the_flags_of_older_releases_serve_too(self) -> None:
        flags = f"{self.recipe(self.writable_cgroup)} {HOSTS_CGROUPS}"
        self.assertEqual(self.script(flags, ENTRY_SCRIPT), "a\na\nb\n")

    def test_the_seccomp_profile_is_named(self) -> None:
        self.assert_refused(self.recipe(SECCOMP), "switch to the jails' root", "namespace-trial", SECCOMP)

    def test_the_apparmor_profile_is_named(self) -> None:
        self.assert_refused(self.recipe(APPARMOR), "Permission denied", "apparmor", APPARMOR)

    def test_with_a_grading_platforms_rights_there_is_no_mark(self) -> None:
        """These are the options that PrairieLearn sets, apart from the sizes."""
        grade = f"jailctl grade {SUM} {SUM}/submissions/ada.py"
        script = f"for it in gradescope prairielearn; do ! {grade} --format $it; done"
        marks = self.script("--ipc=private --pids-limit=1024 --ulimit=core=0", script)
        gradescope, prairielearn = map(json.loads, marks.splitlines())
        self.assertIn("no mark yet", gradescope["output"])
        self.assertIs(prairielearn["gradable"], False)
        self.assertFalse({"score", "tests"} & {*gradescope, *prairielearn})


class Podman(Runtime):
    command = ("podman",)
    writable_cgroup = "--security-opt unmask=/sys/fs/cgroup"

    @classmethod
    def setUpClass(cls) -> None:
        subprocess.run(["podman", "import", "--quiet", image(), "grader"], check=True)

    def test_the_seccomp_profile_lets_jails_run_and_gets_a_warning(self) -> None:
        doctor = self.script(self.recipe(SECCOMP), "jailctl run -n -- true; jailctl doctor --json")
        self.assertEqual(doctor_checks(doctor)["seccomp"]["status"], "warning")
        self.assertIn(f"`{SECCOMP}`", doctor_checks(doctor)["seccomp"]["cure"])

    def test_the_apparmor_profile_is_named(self) -> None:
        self.assert_refused(self.recipe(APPARMOR), "Permission denied", "apparmor", APPARMOR)


class RootlessPodman(Runtime):
    command = ("runuser", "-u", "cy", "--", "env", "XDG_RUNTIME_DIR=/run/user/3000", "podman")
    root = ("--rootfs", "/home/cy/root")
    writable_cgroup = Podman.writable_cgroup

    @classmethod
    def setUpClass(cls) -> None:
        run("useradd", "--create-home", "--uid=3000", "cy")
        run("systemctl", "start", "user@3000")
        run("runuser", "--login", "cy", "-c", f"mkdir root; tar -xp -C root -f {image()}")
        run("loginctl", "enable-linger", "cy")

    def test_too_few_uids_are_named(self) -> None:
        self.assert_refused(f"{self.recipe()} --uidmap=0:0:1024", "65533", "privileges", "--uidmap")
