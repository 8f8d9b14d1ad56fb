"""The PHP client, under php-cli with no php.ini and so no loadable extension."""

import json
import os
import subprocess

from harness import ROOT, Case, Impostor, frame, sh

PHP = [
    os.environ.get("JAILD_TEST_PHP", "php"),
    "-n",
    "-d",
    "error_reporting=-1",
    "-d",
    "display_errors=stderr",
]
PRELUDE = """require $argv[1]; $given = json_decode($argv[2], true);
try { echo json_encode((function () use ($given) { %s })(), JSON_INVALID_UTF8_SUBSTITUTE); }
catch (Jaild\\Refusal $refusal) {
  echo json_encode([$refusal->kind, $refusal->code, $refusal->getMessage()]);
}"""


def php(code, *given):
    command = [*PHP, "-r", PRELUDE % code, "--", ROOT / "clients/php/Jaild.php", json.dumps(given)]
    done = subprocess.run(command, capture_output=True, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, b""), done
    return json.loads(done.stdout)


def php_run(argv, options, socket=None):
    return php(
        "return (new Jaild\\Client($given[2]))->run($given[0], $given[1]);", argv, options, socket
    )


class Php(Case):
    def test_both_clients_ask_for_gvisor_and_name_it(self):
        self.assertEqual(php_run(["true"], {"boundary": "gvisor"})["boundary"], "gvisor")
        self.assertEqual(sh("true", boundary="gvisor").boundary, "gvisor")
        self.assertEqual(sh("true").boundary, "jail")

    def test_a_job_with_everything(self):
        options = {
            "files": {
                "7": "seven ",
                "none": "",
                "tool": "#!/bin/sh\ncat 7 - >out; printf $WHO'\\377' >&2; exit 3",
            },
            "executable": ["tool"],
            "stdin": "input",
            "env": {"WHO": "Zoë"},
            "limits": {
                "wall": "1.5m",
                "cpu": 2.5,
                "memory": "64MiB",
                "disk": 1 << 20,
                "pids": 9,
                "cpus": "0.5",
            },
            "collect": ["out", "none", "gone"],
        }
        result = php_run(["./tool"], options)
        self.assertEqual(
            (result["verdict"], result["exit_code"], result["stderr"]["text"]),
            ("exit", 3, "Zoë\ufffd"),
        )
        self.assertEqual(
            (result["files"], result["not_collected"]),
            ({"out": "seven input", "none": ""}, ["gone"]),
        )
        wanted = {
            "wall_ms": 90_000,
            "cpu_ms": 2500,
            "memory": 64 << 20,
            "disk": 1 << 20,
            "pids": 9,
            "cpus": 0.5,
        }
        self.assertEqual({name: result["limits"][name] for name in wanted}, wanted)

    def test_large_binary_data_every_way_at_once(self):
        code = """$bytes = str_repeat(implode(array_map('chr', range(0, 255))) . 'odd', 20000);
            $options = ['stdin' => $bytes, 'files' => ['a' => $bytes], 'collect' => ['a'], 'limits' => ['output' => '8M']];
            $client = new Jaild\\Client();
            $result = $client->run(['cat'], $options);
            return [$result['stdout']['data'] === $bytes, $result['files']['a'] === $bytes,
                $client->run(['true'], $options)['verdict'], $client->status()['load']['slots']];"""
        self.assertEqual(php(code), [True, True, "ok", 4])

    def test_a_refusal_is_read_after_a_failed_write(self):
        code = "return (new Jaild\\Client())->run(['true'], ['files' => ['../a' => str_repeat('a', 5 << 20)]]);"
        self.assertIn("leads out", php(code)[2])

    def test_refusals(self):
        for words, options in [
            ("nonesuch", {"profile": "nonesuch"}),
            ("unknown option 'input'", {"input": ""}),
            ("wrong type", {"stdin": 5}),
            ("unknown limit", {"limits": {"wall_ms": 5}}),
            ("write it like", {"limits": {"memory": "lots"}}),
            ("write it like", {"limits": {"wall": -1}}),
            ("zero never means unlimited", {"limits": {"wall": 0}}),
        ]:
            with self.subTest(words):
                kind, _, message = php_run(["true"], options)
                self.assertEqual(kind, "request")
                self.assertIn(words, message)

    def test_faults_of_the_host(self):
        for code, words, socket in [
            ("unreachable", "sudo jaild --socket", f"{self.folder}/none"),
            ("host_fault", "not a frame", Impostor(b"HTTP/1.1 400").socket),
            ("connection_lost", "closed the", Impostor(frame(b"S"), frame(b"Q", b"{}")).socket),
        ]:
            with self.subTest(words):
                *cause, message = php_run(["true"], {}, socket)
                self.assertEqual(cause, ["host", code])
                self.assertIn(words, message)

    def test_a_refusal_has_the_daemons_code(self):
        starved = b'{"error": {"kind": "host", "code": "starved", "message": "m"}}'
        refusal = php_run(["true"], {}, Impostor(frame(b"X", starved)).socket)
        self.assertEqual(refusal, ["host", "starved", "m"])
