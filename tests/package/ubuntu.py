"""Ubuntu's restriction of user namespaces, on its own kernel. `tests/hosts/ubuntu` runs this."""

import json
import shutil
from pathlib import Path

from machine import (
    NEWER_PACKAGE,
    PACKAGE,
    Case,
    doctor_checks,
    finish,
    run,
    start,
    unpacked,
    write,
)

RESTRICTION = "kernel.apparmor_restrict_unprivileged_userns"
LINK = Path("/etc/apparmor.d/jaild")
OWN_DAEMON = """
    export JAILD_SOCKET=$XDG_RUNTIME_DIR/jaild.sock
    jaild --socket "$JAILD_SOCKET" &
    while [ ! -S "$JAILD_SOCKET" ]; do kill -0 $! 2>/dev/null || { wait $!; exit; }; sleep 0.2; done
    jailctl run -n -- hostname; kill $!; wait"""


def as_ada(script: str, status: int = 0) -> str:
    return run("runuser", "--login", "ada", "-c", f"PATH=$PATH:/usr/sbin; {script}", status=status)


def profiles() -> list[str]:
    loaded = Path("/sys/kernel/security/apparmor/profiles").read_text().splitlines()
    return [profile for profile in loaded if profile.startswith("jaild")]


class Restriction(Case):
    """Each test leaves the machine as the next one needs it."""

    @classmethod
    def setUpClass(cls) -> None:
        assert run("sysctl", "-n", RESTRICTION) == "1\n"
        run("useradd", "--create-home", "--shell=/bin/bash", "ada")
        write("/usr/local/bin/sudo", '#!/bin/sh\nexec "$@"\n')
        Path("/usr/local/bin/sudo").chmod(0o755)
        # Keeps her manager running between the tests.
        session = start("runuser", "--login", "ada", "-c", "echo in; cat")
        assert session.stdout.readline() == "in\n"
        cls.addClassCleanup(finish, session)

    def assert_other_programs_get_no_powers(self) -> None:
        self.assertIn("Operation not permitted", as_ada("unshare --map-root-user true", status=1))

    def follow_the_doctor(self, path: str) -> str:
        """Runs the commands in its cure, as it prints them. Returns the cure."""
        checks = doctor_checks(as_ada(f"{path} jailctl doctor --json || :"))
        self.assertIn("gets no powers", checks["apparmor"]["finding"])
        self.assertEqual(checks["namespace-trial"]["cure"], "Cure `apparmor`.")
        cure: str = checks["apparmor"]["cure"]
        printed = as_ada(f"{path} jailctl doctor || :")
        for command in cure.split("`")[1:4:2]:
            self.assertIn(command, printed)
            run("bash", "-eco", "pipefail", f"{path} {command}")
        return cure

    def test_1_a_private_engine_at_any_path_works_once_the_doctor_is_obeyed(self) -> None:
        folder = Path("/home/ada/my tools/.cargo/bin")
        shutil.copytree(unpacked(), folder)
        shutil.copytree(Path(unpacked(), "../libexec/jaild"), folder, dirs_exist_ok=True)
        path = f"PATH='{folder}':$PATH"
        refusal = as_ada(f"{path} jailctl run -- true", status=71)
        self.assert_one_error(refusal, "AppArmor", RESTRICTION, "jailctl doctor")

        self.assertIn("--apparmor-profile", self.follow_the_doctor(path))
        [file] = LINK.parent.glob("jaild*")
        self.addCleanup(file.unlink)
        self.addCleanup(run, "apparmor_parser", "--remove", file)
        self.assertTrue(json.loads(as_ada(f"{path} jailctl doctor --json"))["fit"])
        self.assert_every_layer_holds(as_ada(f"{path} jailctl probe --json"))
        self.assert_other_programs_get_no_powers()
        self.assertIn("AppArmor", as_ada(f"{unpacked()}/jailctl run -- true", status=71))

    def test_2_the_service_needs_no_profile(self) -> None:
        run("dpkg", "--install", PACKAGE)
        run("usermod", "-aG", "jaild", "ada")
        self.assertEqual(profiles(), [])
        self.assert_every_layer_holds(as_ada("jailctl probe --json"))
        self.assertEqual(doctor_checks(run("jailctl", "doctor", "--json"))["apparmor"]["status"], "ok")
        # A live folder is id-mapped, by a user namespace of the folder helper's.
        as_ada("mkdir shared; jailctl run -n --workspace shared -- touch /workspace/made; test -O shared/made")
        # The gateway's unit has one too.
        run("jailctl", "key", "add", "course")
        run("systemctl", "start", "jaild-gateway")

    def test_3_the_package_gives_an_ordinary_user_no_powers(self) -> None:
        self.assertIn(RESTRICTION, as_ada(OWN_DAEMON, status=71))
        self.assert_other_programs_get_no_powers()

    def test_4_the_linked_profile_lets_a_daemon_run_without_root(self) -> None:
        cure = self.follow_the_doctor("")
        for line in self.documented("hosts.md").splitlines():
            self.assertIn(f"`{line}`", cure)
        self.assertEqual(profiles(), ["jaild (unconfined)"])
        self.assertEqual(as_ada(OWN_DAEMON), "jail\n")
        self.assert_other_programs_get_no_powers()
        run("systemctl", "restart", "jaild")
        self.assertEqual(as_ada("jailctl run -n -- hostname"), "jail\n")

    def test_5_a_boot_and_an_upgrade_load_it_and_removal_ends_it(self) -> None:
        for load in ["systemctl", "reload", "apparmor"], ["dpkg", "--install", NEWER_PACKAGE]:
            run("apparmor_parser", "--remove", LINK)
            run(*load)
            self.assertEqual(profiles(), ["jaild (unconfined)"])
        run("dpkg", "--purge", "jaild")
        self.assertEqual(profiles(), [])
        self.assertFalse(LINK.is_symlink())
