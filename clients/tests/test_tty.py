"""Jobs with a terminal, in both clients."""

import asyncio
import os

import jaild
import jaild.aio
from harness import Case, sh
from test_php import php_run

RESIZED = [
    "sh",
    "-c",
    "trap 'stty size; exit' WINCH; printf ready; while :; do sleep 0.05; done",
]


class Terminals(Case):
    def test_a_job_has_a_terminal_of_the_given_size(self) -> None:
        script = "read name; echo $name $(stty size) >&2"
        (self.folder / "input").write_text("Ada\n")
        result = sh(script, tty=True, window_size=(30, 100), stdin=self.folder / "input")
        self.assertEqual(result.stdout.text, "Ada\r\nAda 30 100\r\n")
        size = os.terminal_size((100, 30))
        self.assertEqual(sh(script, tty=True, window_size=size).stdout.text, "30 100\r\n")
        self.assertEqual(sh(script, tty=True).stdout.text, "24 80\r\n")
        self.assertEqual(sh("test -t 1").exit_code, 1)
        for size in [(1,), (1, 70000), (-1, 1), ("24", "80"), "80"]:
            self.refused("request", "(rows, columns)", sh, script, tty=True, window_size=size)

    def test_a_stream_resizes_and_interrupts(self) -> None:
        with jaild.stream(RESIZED, tty=True) as job:
            next(job)
            job.resize(40, 120)
            self.assertEqual(job.wait().stdout.text, "ready40 120\r\n")
        with jaild.stream(RESIZED, tty=True, stdin=jaild.PIPE) as job:
            next(job)
            job.write("\x03")
            self.assertEqual(job.wait().signal, "SIGINT")
        with jaild.stream(["true"]) as job, self.assertRaisesRegex(ValueError, "tty=True"):
            job.resize(40, 120)

    def test_an_asynchronous_stream_resizes(self) -> None:
        async def resized() -> jaild.Result:
            async with jaild.aio.stream(RESIZED, tty=True) as job:
                await job.__anext__()
                job.resize(40, 120)
                return await job.wait()

        self.assertEqual(asyncio.run(resized()).stdout.text, "ready40 120\r\n")

    def test_php(self) -> None:
        argv = ["sh", "-c", "read name; echo $name $(stty size) >&2"]
        result = php_run(argv, {"tty": True, "window_size": [30, 100], "stdin": "Ada\n"})
        self.assertEqual(result["stdout"]["text"], "Ada\r\nAda 30 100\r\n")
        for size in [[30], [30, 70000], {"rows": 30, "columns": 100}]:
            kind, _, message = php_run(argv, {"tty": True, "window_size": size})
            self.assertEqual(kind, "request")
            self.assertIn("[rows, columns]", message)
