"""The life of an installation, from `dpkg --install` to `dpkg --purge`. The steps run in order."""

import grp
import json
import os
import pwd
import re
import shutil
import signal
import tempfile
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from machine import (
    NEWER_PACKAGE,
    PACKAGE,
    PATIENCE,
    Case,
    eventually,
    finish,
    processes,
    run,
    start,
    write,
)

CONFIG = Path("/etc/jaild/jaild.toml")
KEYS = Path("/etc/jaild/keys.toml")
GATEWAY = "jaild-gateway.service"
DROP_IN = Path("/run/systemd/system/jaild.service.d/quick.conf")
CACHES_DROP_IN = Path("/run/systemd/system/jaild-caches.service.d/quick.conf")
CACHED_LANGUAGE = """
extends = "default"
[language]
extensions = ["toy"]
tool = "sh"
compile.command = ["sh", "-c", 'cp "$1" "$0/said"', "{out}", "{flags}"]
run.command = ["cat", "/program/said"]
cache.command = ["sh", "-c", 'echo cached >"$0/table"', "{out}"]
cache.flags = ["{cache}/table"]
"""


def as_user(name):
    user = pwd.getpwnam(name)
    return {"user": name, "group": user.pw_gid, "extra_groups": os.getgrouplist(name, user.pw_gid)}


def job(script, *options, user="grader"):
    return start("jailctl", "run", "--wall=5m", *options, "--", "sh", "-c", script, **as_user(user))


def held_job():
    """A running job that prints `done` once its input ends."""
    held = job("echo ready; read _; echo done")
    assert held.stdout.readline() == "ready\n", held.communicate()
    return held


def status():
    return json.loads(run("jailctl", "status", "--json"))


def unit(key, name="jaild.service"):
    return run("systemctl", "show", "--value", "--property", key, name).strip()


def journal(*matches):
    lines = run("journalctl", "--output=json", "--all", "_SYSTEMD_UNIT=jaild.service", *matches)
    return [json.loads(line) for line in lines.splitlines()]


def is_logged(words):
    return any(words in entry["MESSAGE"] for entry in journal())


def configure(text):
    CONFIG.write_text(text)
    run("systemctl", "reload", "jaild")


def add_key(name):
    return run("jailctl", "key", "add", name, "--keys", KEYS).strip()


def jobe(key, method, route, body):
    """The status and the JSON of the gateway's answer."""
    # Not the default address, so that this shows LISTEN at work.
    url = f"http://127.0.0.2:4000/jobe/index.php/restapi/{route}"
    request = urllib.request.Request(url, json.dumps(body).encode(), {"X-API-KEY": key}, method=method)
    try:
        answer = urllib.request.urlopen(request, timeout=PATIENCE)
    except urllib.error.HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, json.loads(answer.read() or "null")


def printed(key, source, **more):
    """What a Python program prints through the gateway."""
    spec = {"language_id": "python3", "sourcecode": source, "parameters": {"cputime": 60}, **more}
    code, result = jobe(key, "POST", "runs", {"run_spec": spec})
    assert code == 200 and result["outcome"] == 15, (code, result)
    return result["stdout"]


def dead_links(docs):
    for page in [docs / "README.md", docs / "SECURITY.md", *(docs / "docs").glob("*.md")]:
        prose = "".join(page.read_text().split("`")[::2])
        for link in re.findall(r"\]\(([^)#:]+)[)#]", prose):
            if not (page.parent / link).exists():
                yield f"{page.name}: {link}"


class Service(Case):
    def setUp(self):
        # These steps start it more often than systemd allows in ten seconds.
        if CONFIG.exists():
            run("systemctl", "reset-failed")

    def assert_restart_loses_no_job(self, *restart):
        before = unit("MainPID")
        running = [held_job() for _ in range(status()["load"]["slots"])]
        queued = [job(f"echo {number}", "-n") for number in range(3)]
        eventually("the jobs wait", lambda: status()["load"]["waiting"] == len(queued))
        restarting = start(*restart)
        eventually("it drains", lambda: unit("ActiveState") == "deactivating")
        queued.append(job(f"echo {len(queued)}", "-n"))
        self.assertEqual([finish(held) for held in running], ["done\n"] * len(running))
        self.assertEqual([finish(waiting) for waiting in queued], ["0\n", "1\n", "2\n", "3\n"])
        finish(restarting)
        self.assertNotIn(unit("MainPID"), (before, "0"))

    def test_01_installing_leaves_the_socket_listening_and_enabled(self):
        run("useradd", "grader")
        with tempfile.TemporaryDirectory() as downloads:
            shutil.copy(PACKAGE, downloads)
            self.follow("administration.md", downloads)
        self.assertEqual(unit("SubState", "jaild.socket"), "listening")
        self.assertEqual(unit("UnitFileState", "jaild.socket"), "enabled")
        self.assertEqual((unit("UnitFileState", GATEWAY), unit("ActiveState", GATEWAY)), ("disabled", "inactive"))
        for shipped in [
            "bash-completion/completions/jailctl",
            "doc/jaild/copyright",
            "jaild/profiles/default.toml",
            "man/man1/jailctl-run.1.gz",
            "man/man5/jaild.toml.5.gz",
            "man/man8/jaild.8.gz",
        ]:
            self.assertGreater(Path("/usr/share", shipped).stat().st_size, 0)
        self.assertEqual(list(dead_links(Path("/usr/share/doc/jaild"))), [])
        run("useradd", "outsider")

    def test_02_a_members_job_inherits_nothing_of_the_unit(self):
        held = job("cat /proc/self/oom_score_adj; read _; cat /proc/self/status")
        self.assertEqual(held.stdout.readline(), "1000\n")
        builder = Path("/proc", unit("MainPID"))
        self.assertIn("\nSeccomp_filters:\t0\n", (builder / "status").read_text())
        self.assertIn(":/jaild.slice/jaild.service/", (builder / "cgroup").read_text())
        self.assertIn("\nSeccomp_filters:\t1\n", finish(held))

    def test_02_a_crashing_job_starts_no_core_handler(self):
        pattern, sign = Path("/proc/sys/kernel/core_pattern"), Path("/run/core-handler-ran")
        self.addCleanup(pattern.write_text, pattern.read_text())
        pattern.write_text(f"|/usr/bin/touch {sign}-%e")
        crash = "ulimit -c 0; kill -SEGV $$"
        finish(job(crash), 139)
        finish(start("bash", "-c", crash), -11)
        eventually("the control has started it", Path(f"{sign}-bash").exists)
        self.assertFalse(Path(f"{sign}-sh").exists())

    def test_03_a_member_runs_the_probe(self):
        self.assert_every_layer_holds(run("jailctl", "probe", "--json", **as_user("grader")))

    def test_04_anyone_else_is_told_which_group_to_join(self):
        refusal = finish(job("echo ran", user="outsider"), 71)
        self.assert_one_error(refusal, "permission denied", "usermod -aG jaild")

    def test_05_the_journal_has_one_line_for_each_job_and_none_of_its_text(self):
        secret = "echo secret; echo secret >&2; exit 3"
        finish(job("exec unshare --user true"), 137)
        finish(job(secret, "--queue-key=logged", "--env=KEY=secret"), 3)
        finish(job("exit 0", "--queue-key=logged", "--profile=strict"))
        entries = eventually(
            "the second job is logged",
            lambda: journal("QUEUE_KEY=logged", "PROFILE=strict") and journal("QUEUE_KEY=logged"),
        )
        uid = str(pwd.getpwnam("grader").pw_uid)
        self.assertEqual(
            [(entry["CALLER_UID"], entry["PROFILE"], entry["VERDICT"]) for entry in entries],
            [(uid, "default", "exit"), (uid, "strict", "ok")],
        )
        for usage in ("WALL_MS", "CPU_MS", "MEMORY_PEAK"):
            self.assertGreater(float(entries[0][usage]), 0)
        self.assertNotIn("secret", json.dumps(journal()))
        found = [json.loads(line) for line in self.follow("administration.md").splitlines() if line[:1] == "{"]
        self.assertEqual(found[-1]["VERDICT"], "denied")

    def test_06_reload_takes_a_good_config_and_reports_a_bad_one(self):
        builder, held = unit("MainPID"), held_job()
        write("/etc/jaild/profiles/course.toml", 'extends = "strict"\n')
        configure("queue = 7\n")
        eventually("the config is taken", lambda: status()["load"]["queue"] == 7)
        finish(job("exit 0", "--profile=course"))
        Path("/etc/jaild/profiles/course.toml").unlink()

        CONFIG.write_text("queue = 8\nslots = 0\n")
        self.assertIn("Job for jaild.service failed", run("systemctl", "reload", "jaild", status=1))
        eventually("the mistake is logged", lambda: is_logged("jaild.toml:2"))
        os.kill(int(builder), signal.SIGHUP)
        eventually("the daemon turns it down too", lambda: is_logged("reload failed"))
        self.assertEqual((status()["load"]["queue"], unit("MainPID")), (7, builder))
        self.assertEqual(finish(held), "done\n")
        configure("queue = 7\n")

    def test_07_a_restart_under_load_loses_no_job(self):
        write(DROP_IN, f"[Service]\nWatchdogSec={PATIENCE // 20}\nRestartSec=0\n")
        run("systemctl", "daemon-reload")
        self.assert_restart_loses_no_job("systemctl", "restart", "jaild")
        self.assertEqual(unit("NRestarts"), "0")

    def test_08_the_watchdog_restarts_a_daemon_that_hangs(self):
        for name in ("jaild-super", "jaild"):
            held = held_job()
            [pid] = processes(name)
            os.kill(pid, signal.SIGSTOP)
            held.wait(timeout=PATIENCE // 2)
            self.assertIn("jailctl: ", finish(held, 71))
            self.assertEqual(finish(job("echo back")), "back\n")
            self.assertNotIn(pid, processes(name))
        log = run("journalctl", "--output=cat", "UNIT=jaild.service")
        self.assertEqual(log.count("Failed with result 'watchdog'"), 2, log)
        write(DROP_IN, "[Service]\nRestartSec=0\n")

    def test_09_an_upgrade_keeps_the_config_and_loses_no_job(self):
        self.assert_restart_loses_no_job("dpkg", "--install", NEWER_PACKAGE)
        self.assertEqual((CONFIG.read_text(), status()["load"]["queue"]), ("queue = 7\n", 7))
        self.assertEqual(unit("ActiveState", GATEWAY), "inactive")

    def test_10_an_upgrade_leaves_the_daemon_running_where_the_config_is_wrong(self):
        builder = unit("MainPID")
        CONFIG.write_text("slots = 0\n")
        self.addCleanup(CONFIG.write_text, "")
        said = run("sh", "-c", 'dpkg --install "$0" 2>&1', NEWER_PACKAGE)
        self.assertIn("jaild.toml:1", said)
        self.assertIn("The old jaild keeps running", said)
        self.assertEqual(unit("MainPID"), builder)

    def test_11_the_bridges_drop_in_gives_the_network_back_and_stop_drains(self):
        def has_the_hosts_network():
            return Path("/proc", unit("MainPID"), "ns/net").samefile("/proc/self/ns/net")

        self.assertFalse(has_the_hosts_network())
        self.follow("profiles.md")
        self.addCleanup(shutil.rmtree, "/etc/systemd/system/jaild.service.d")
        self.assertTrue(has_the_hosts_network())

        held = held_job()
        stopping = start("systemctl", "stop", "jaild")
        eventually("it drains", lambda: status()["load"]["draining"])
        self.assertIsNone(stopping.poll())
        self.assertEqual(finish(held), "done\n")
        finish(stopping)
        self.assertEqual((unit("ActiveState"), unit("Result")), ("inactive", "success"))

    def test_12_a_daemon_that_cannot_start_keeps_no_client_waiting_and_recovers(self):
        CONFIG.write_text("slots = 0\n")
        self.assertIn("jailctl: ", finish(job("exit 0"), 71))
        CONFIG.write_text("")
        run("systemctl", "reset-failed", "jaild")
        run("systemctl", "restart", "jaild")
        finish(job("exit 0"))

    def test_13_a_change_of_packages_builds_the_caches_without_root(self):
        profile = Path("/etc/jaild/profiles/toy.toml")
        write(profile, CACHED_LANGUAGE)
        write(CACHES_DROP_IN, "[Service]\nExecStartPre=\n")
        self.addCleanup(run, "rm", "-r", profile, CACHES_DROP_IN.parent)
        run("systemctl", "stop", "jaild-caches.service")
        run("systemctl", "daemon-reload")
        configure("")
        eventually("the language is loaded", lambda: status()["language_files"])
        run("touch", "/var/lib/dpkg/status")
        [table] = eventually("it is built", lambda: list(Path("/var/cache/jaild").glob("toy-*[0-9a-f]/table")))
        self.assertEqual(table.owner(), "jaild-cache")
        write("/tmp/a.toy", "")
        said = run("jailctl", "run", "-n", "--wall=5m", "/tmp/a.toy", **as_user("grader"))
        self.assertEqual(said, "cached\n")
        self.assertIn("Permission denied", run("touch", table, status=1, **as_user("grader")))
        self.assertIn("ready", run("jailctl", "caches", "build", "toy"))

    def test_14_the_gateway_is_set_up_as_the_manual_says_and_reloads_its_keys(self):
        write("/etc/default/jaild-gateway", 'OPTIONS="--max-body 64K"\n')
        first, said = self.follow("gateway.md").split("\n", 1)
        for shown in ('["python3",', '"outcome":15', '"stdout":"42\\n"'):
            self.assertIn(shown, said)
        gateway = unit("MainPID", GATEWAY)
        self.assertEqual(Path("/proc", gateway).owner(), "jaild-gateway")
        run("systemd-analyze", "security", "--threshold=15", GATEWAY)
        self.assertIn("Permission denied", run("cat", KEYS, status=1, **as_user("grader")))
        self.assertEqual(jobe(first, "PUT", "files/greeting", {"file_contents": "aGk="})[0], 204)
        self.assertEqual(jobe(first, "PUT", "files/toolarge", {"file_contents": "A" * 70000})[0], 413)

        Service.key = add_key("second")
        self.assertEqual(jobe(self.key, "POST", "runs", {})[0], 403)
        run("systemctl", "reload", GATEWAY)
        eventually("the key is taken", lambda: jobe(self.key, "POST", "runs", {})[0] == 400)
        good = KEYS.read_text()
        KEYS.write_text("[")
        self.assertIn("failed", run("systemctl", "reload", GATEWAY, status=1))
        KEYS.write_text(good)

        run("systemctl", "restart", "jaild")
        self.assertEqual(printed(first, "print(open('a').read())", file_list=[["greeting", "a"]]), "hi\n")
        self.assertEqual(unit("MainPID", GATEWAY), gateway)

    def test_15_the_gateway_is_renewed_by_an_upgrade_and_drains_when_it_stops(self):
        before = unit("MainPID", GATEWAY)
        run("dpkg", "--install", NEWER_PACKAGE)
        self.assertNotIn(unit("MainPID", GATEWAY), (before, "0"))
        with ThreadPoolExecutor() as pool:
            slow = pool.submit(printed, self.key, "import time; time.sleep(4); print('done')")
            eventually("it runs", lambda: slow.done() or status()["load"]["running"])
            run("systemctl", "stop", GATEWAY)
            self.assertEqual((slow.result(), unit("Result", GATEWAY)), ("done\n", "success"))
        run("systemctl", "start", GATEWAY)

    def test_16_a_purge_leaves_nothing(self):
        DROP_IN.unlink()
        DROP_IN.parent.rmdir()
        run("dpkg", "--purge", "jaild")
        places = ["/etc", "/run", "/sys/fs/cgroup", "/var/lib", "/usr/bin", "/usr/sbin"]
        places += ["/usr/lib/systemd", "/usr/lib/sysusers.d", "/usr/share", "/var/cache"]
        self.assertEqual(run("find", *places, "-xdev", "-name", "*jail[cd]*"), "")
        self.assertEqual(processes("jail[cd].*"), [])
        self.assertEqual(run("systemctl", "list-units", "--all", "--no-legend", "jaild*"), "")
        self.assertRaises(KeyError, grp.getgrnam, "jaild")
        for user in ("jaild-cache", "jaild-gateway"):
            self.assertRaises(KeyError, grp.getgrnam, user)
            self.assertRaises(KeyError, pwd.getpwnam, user)
