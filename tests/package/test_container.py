"""jaild in a container: a cgroup namespace of its own, and no systemd."""

import os
import signal
from pathlib import Path

from machine import Case, eventually, finish, processes, run, start, unpacked

HERE = Path(__file__).resolve().parent


def container(script):
    return start(HERE / "container", f"PATH={unpacked()}:$PATH\n{script}")


class Container(Case):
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

    def test_beside_other_processes_it_needs_the_documented_recipe(self):
        refusal = finish(container("jailctl run -- true; exit"), 71)
        self.assert_one_error(refusal, "other processes share it", "an empty, writable cgroup")
        script = f"""{self.documented("administration.md")}
            while [ ! -S /run/jaild/jaild.sock ]; do kill -0 $!; sleep 0.2; done
            jailctl run -n -- hostname"""
        self.assertEqual(finish(container(script)), "jail\n")

    def test_a_read_only_cgroup_is_named(self):
        refusal = finish(container("mount -o remount,bind,ro /sys/fs/cgroup; exec jaild"), 71)
        self.assert_one_error(refusal, "read-only", "writable cgroup")
