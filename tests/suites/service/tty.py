"""A user at a real pseudo-terminal. The arguments are a scene's name, and the jailctl command."""

import fcntl
import json
import os
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Callable
from typing import Any

SCENE, *JAILCTL = sys.argv[1:]
PATIENCE = 60
MESS = r"printf '\033[?1049h\033[?25l\033[?1000;1006;2004h\033[31m\033[2;5r\033=ready'; "
TIDY = [b"[?1049l", b"[r", b"[?25h", b"[?1000l", b"[?1006l", b"[?2004l", b">", b"[0m"]
CANCEL = b"\x1d\x1d\x1d"


class Terminal:
    def __init__(self, *arguments: str, wrapper: tuple[str, ...] = (), **streams: Any) -> None:
        self.master, self.slave = os.openpty()
        self.resize(31, 101)
        self.usual = termios.tcgetattr(self.slave)
        self.shown, self.seen = b"", 0
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave) | streams
        self.process: subprocess.Popen[bytes] = subprocess.Popen(
            [*wrapper, *JAILCTL, "run", "--wall", "120", *arguments],
            **streams,
            preexec_fn=self._control,  # noqa: PLW1509 - there is one thread
        )

    def _control(self) -> None:
        os.setsid()
        fcntl.ioctl(self.slave, termios.TIOCSCTTY, 0)
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, keys: bytes) -> None:
        os.write(self.master, keys)

    def until(self, what: object, holds: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            has_held = holds()
            while select.select([self.master], [], [], 0.02)[0]:
                self.shown += os.read(self.master, 1 << 16)
            if has_held:
                return
            assert time.monotonic() < deadline, f"gave up on {what!r}: {self.shown!r}"

    def expect(self, text: bytes) -> None:
        self.until(text, lambda: text in self.shown[self.seen :])
        self.seen = self.shown.index(text, self.seen) + len(text)

    def is_raw(self) -> bool:
        return not termios.tcgetattr(self.slave)[3] & termios.ICANON

    def ends(self, status: int) -> None:
        self.until("the end", lambda: self.process.poll() is not None)
        assert self.process.returncode == status, (self.process.returncode, self.shown)
        assert termios.tcgetattr(self.slave) == self.usual, self.shown
        # What the user's shell would read next.
        self.type(b"next\n")
        assert (left := os.read(self.slave, 4096)) == b"next\n", left

    def is_tidy(self) -> None:
        after = self.shown[self.shown.rindex(b"\x1b[?1049h") :]
        assert all(b"\x1b" + code in after for code in TIDY), self.shown


def shell(script: str, *options: str, **streams: Any) -> Terminal:
    return Terminal("-t", *options, "--", "bash", "-c", script, **streams)


def messy(script: str, *options: str) -> Terminal:
    user = shell(MESS + script, *options)
    user.expect(b"ready")
    assert user.is_raw()
    return user


def sizes() -> None:
    user = shell(
        "trap 'stty size; exit 3' WINCH; test -t 0 -a -t 1 -a -t 2 && stty size </dev/tty; "
        "while :; do sleep 0.05; done"
    )
    user.expect(b"31 101\r\n")
    user.resize(50, 132)
    user.expect(b"50 132\r\n")
    user.ends(3)
    control = Terminal("--", "sh", "-c", "test -t 0 || test -t 1 || test -t 2")
    control.ends(1)


def keys() -> None:
    user = shell("trap 'echo caught' INT; echo ready; sleep 60 & wait; read -r a; echo got $a; cat")
    user.expect(b"ready")
    user.type(b"\x03")
    user.expect(b"caught")
    user.type(b"Adx\x7fa\r")
    user.expect(b"got Ada\r\n")
    # With another key between them, the escape keys are only input.
    user.type(b"\x1d\x1da\x1d\r\x04")
    user.ends(0)

    deaf = shell("stty raw -echo; echo ready; sleep 100")
    deaf.expect(b"ready")
    deaf.type(b"\x03" * 2_000_000 + CANCEL)
    deaf.ends(137)
    deaf.expect(b"jailctl: The job was cancelled.\r\n")


def sources() -> None:
    with open("a.c", "w") as source:
        source.write(
            '#warning careful\n#include <stdio.h>\n#include <unistd.h>\nint main(void) { int n; '
            'printf("tty %d? ", isatty(1)); return scanf("%d", &n) ? n : 1; }'
        )
    user = Terminal("-t", "a.c")
    user.expect(b"careful")
    user.expect(b"tty 1? ")
    assert b"\x1b" not in user.shown and b"^[" not in user.shown, user.shown
    user.type(b"42\r")
    user.ends(42)


def queued() -> None:
    """The daemon's only slot is taken."""
    user = shell("echo ran")

    def is_waiting() -> bool:
        status = json.loads(subprocess.check_output([*JAILCTL, "status", "--json"]))
        return bool(status["load"]["waiting"])

    user.until("the queue", is_waiting)
    assert not user.is_raw()
    user.type(b"\x03")
    user.ends(137)
    assert b"ran" not in user.shown


def endings() -> None:
    for script, options, status in [
        ("exit 5", [], 5),
        ("kill -SEGV $$", [], 139),
        ("sleep 100", ["--wall", "2"], 124),
        ("yes", ["--output", "4K", "--on-output-limit", "kill"], 137),
    ]:
        user = messy(f"read -rn1; {script}", *options)
        user.type(b"-rm typed ahead\r\x1b[<0;1;1M")
        user.ends(status)
        user.is_tidy()
    for number, status in [
        (signal.SIGTERM, 137),
        (signal.SIGHUP, 137),
        (signal.SIGINT, 137),
        (signal.SIGQUIT, -signal.SIGQUIT),
        (signal.SIGUSR1, -signal.SIGUSR1),
    ]:
        user = messy("sleep 100")
        user.process.send_signal(number)
        user.ends(status)
        user.is_tidy()
    refused = shell("true", "--profile", "absent")
    refused.ends(71)
    assert b"absent" in refused.shown and b"\x1b" not in refused.shown, refused.shown


def long_paste() -> None:
    user = messy("stty raw -echo; printf go; head -c 1 >/dev/null")
    user.expect(b"go")
    user.type(b"pasted\r" * 100_000)
    user.ends(0)


def lost_daemon() -> None:
    user = messy("sleep 100")
    os.kill(int(os.environ["SUPERVISOR"]), signal.SIGKILL)
    user.ends(71)
    user.is_tidy()
    assert user.shown.index(b"lost the daemon") > user.shown.index(b"\x1b[?1049l"), user.shown


def stop_and_continue() -> None:
    user = messy("trap 'echo repainted' WINCH; until read -rn1 -t 0.1; do :; done")
    user.process.send_signal(signal.SIGTSTP)
    os.waitpid(user.process.pid, os.WUNTRACED)
    user.expect(b"\x1b[0m")
    user.is_tidy()
    assert termios.tcgetattr(user.slave) == user.usual
    user.process.send_signal(signal.SIGCONT)
    user.expect(b"\x1b[?1049h")
    user.expect(b"repainted")
    assert user.is_raw()

    # This one can't be caught. A shell would put its own settings back.
    user.process.send_signal(signal.SIGSTOP)
    os.waitpid(user.process.pid, os.WUNTRACED)
    termios.tcsetattr(user.slave, termios.TCSANOW, user.usual)
    user.process.send_signal(signal.SIGCONT)
    user.until("raw mode", user.is_raw)
    user.type(b"q")
    user.ends(0)
    user.is_tidy()


def background() -> None:
    wrapper = ("bash", "-mc", '"$@" & read -r; echo "shell got $REPLY"; fg >/dev/null', "bash")
    user = shell("echo ready; read -r; echo job got $REPLY", wrapper=wrapper)
    user.expect(b"ready")
    assert not user.is_raw()
    user.type(b"one\r")
    user.expect(b"shell got one")
    user.until("raw mode", user.is_raw)
    user.type(b"two\r")
    user.expect(b"job got two")
    user.ends(0)


def hostile_codes() -> None:
    hostile = [
        b"\x1b]52;c;aGk=\x07",
        b"\x1b]2;title\x1b\\",
        b"\x1bP$qm\x1b\\",
        b"\x1b_Ga=q\x1b\\",
        b"\x1b[21t",
        b"\x1b[6n",
        b"\x1b[c",
        b"\x05",
        b"\xc2\x9b",
    ]
    drawing = b"\x1b[H\x1b[2J\x1b[5;9H\x1b[1;32mdrawn"
    with open("codes", "wb") as codes:
        codes.write(b"".join(hostile) + drawing)
    user = shell("cat codes", "--file", "codes")
    user.ends(0)
    assert user.shown == drawing + b"\x1b[0m", user.shown
    piped = shell("cat codes", "--file", "codes", stdout=subprocess.PIPE)
    piped.ends(0)
    assert piped.process.communicate()[0] == b"".join(hostile) + drawing


def other_inputs() -> None:
    script = MESS + "stty size; read -r a; echo got $a."
    with open("input", "w") as file:
        file.write("Ada\n")
    with open("input") as file:
        for user, name in [
            (shell(script, "--stdin", "input"), b"Ada"),
            (shell(script, stdin=file), b"Ada"),
            (shell(script, "-n"), b""),
        ]:
            user.expect(b"31 101")
            user.expect(b"got " + name + b".")
            user.ends(0)
            assert b"[?1049l" in user.shown and b"[?1000h" not in user.shown, user.shown

    user = shell("stty size; read -r a; echo $a >&2", "--json", stdout=subprocess.PIPE)
    user.until("raw mode", user.is_raw)
    user.type(b"Ada\r")
    user.ends(0)
    result = json.loads(user.process.communicate()[0])
    text = result["stdout"]["text"]
    assert "31 101\r\n" in text and text.count("Ada\r\n") == 2, result
    assert result["stderr"]["bytes"] == 0, result


globals()[SCENE]()
