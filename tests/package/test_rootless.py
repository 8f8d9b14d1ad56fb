"""An ordinary user's jailctl, with no daemon installed."""

import json
from pathlib import Path

from machine import Case, eventually, finish, processes, run, start, unpacked, write

UID = 2000

# Without root, a job has the uid of its init.
REACH_FOR_INIT = """
import ctypes, os, resource
def trace():
    if ctypes.CDLL(None, use_errno=True).ptrace(0x4206, 1, 0, 0):
        raise OSError(ctypes.get_errno(), "")
for reach in (
    lambda: resource.prlimit(0, resource.RLIMIT_NOFILE, (99, 99)),
    lambda: resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0)),
    lambda: os.setpriority(os.PRIO_PROCESS, 1, 19),
    lambda: os.sched_setaffinity(1, {0}),
    trace,
    lambda: os.stat("/proc/1/fd"),
):
    try:
        reach()
        print(0)
    except OSError as error:
        print(error.errno)
"""


def logged_in(script, user="ada", status=0):
    """Runs a script in a login session, which PAM opens as it does for a desktop or ssh."""
    return run("runuser", "--login", user, "-c", f"PATH={unpacked()}:$PATH; {script}", status=status)


class Rootless(Case):
    @classmethod
    def setUpClass(cls):
        run("useradd", "--create-home", f"--uid={UID}", "ada")
        # Keeps her manager running between the tests.
        cls.session = start("runuser", "--login", "ada", "-c", "echo in; cat")
        assert cls.session.stdout.readline() == "in\n"
        cls.addClassCleanup(finish, cls.session)

    def test_a_job_runs_in_a_delegated_scope_and_leaves_nothing(self):
        job = start("runuser", "--login", "ada", "-c", f"{unpacked()}/jailctl run --wall=2m -- cat")
        job.stdin.write("hi\n")
        job.stdin.flush()
        self.assertEqual(job.stdout.readline(), "hi\n")
        [init] = processes("jaild-init")
        process = Path("/proc", Path(f"/proc/{init}/task/{init}/children").read_text().strip())
        self.assertIn(f"\nUid:\t{UID}\t{UID}\t", (process / "status").read_text())
        cgroup = (process / "cgroup").read_text().strip().removeprefix("0::")
        self.assertRegex(cgroup, rf"/user@{UID}\.service/.*\.scope/jaild-[^/]*/job-")
        finish(job)
        scope = Path("/sys/fs/cgroup" + cgroup).parents[1]
        eventually("the scope is gone", lambda: not scope.exists())
        self.assertEqual(processes("jaild.*"), [])

    def test_every_layer_holds(self):
        self.assert_every_layer_holds(logged_in("jailctl probe --json"))

    def test_a_job_cannot_reach_its_init(self):
        write("/home/ada/reach.py", REACH_FOR_INIT)
        command = "jailctl run --json -n --profile=debug --file=reach.py -- python3 -S reach.py"
        result = json.loads(logged_in(command))
        allowed, eperm, enoent = "0", "1", "2"
        self.assertEqual(result["stdout"]["text"].split(), [allowed, *[eperm] * 4, enoent])

    def test_without_a_user_manager_it_says_how_to_get_one(self):
        refusal = run(f"{unpacked()}/jailctl", "run", "--", "true", user=UID + 5, status=71)
        self.assert_one_error(refusal, "no systemd user manager", "loginctl enable-linger")

    def test_without_user_namespaces_it_names_the_switch(self):
        switch = Path("/proc/sys/kernel/unprivileged_userns_clone")
        self.addCleanup(switch.write_text, switch.read_text())
        switch.write_text("0")
        refusal = logged_in("jailctl run -- true", status=71)
        self.assert_one_error(refusal, "user namespace", "kernel.unprivileged_userns_clone")

    def test_without_the_cpu_controller_it_says_how_to_delegate_it(self):
        drop_in = f"/run/systemd/system/user@{UID + 1}.service.d/old.conf"
        write(drop_in, "[Service]\nDelegate=\nDelegate=memory pids\n")
        run("useradd", "--create-home", f"--uid={UID + 1}", "bob")
        run("systemctl", "daemon-reload")
        refusal = logged_in("jailctl run -- true", user="bob", status=71)
        self.assert_one_error(refusal, "cpu controller", "user@.service", "Delegate=memory pids cpu")
