"""A daemon that is absent, restarts, or makes no sense."""

import grp
import json
import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import jaild
from harness import Case, Daemon, Impostor, eventually, frame, sh
from jaild import _address, _connection
from test_php import php_run

OK = frame(b"R", b'{"verdict": "ok", "message": "", "new": 1}')


class Connection(Case):
    def test_the_argument_wins_and_a_missing_daemon_is_explained(self):
        refusal = self.refused(
            "host", "sudo jaild --socket", sh, "true", socket=self.folder / "none"
        )
        self.assertIsInstance(refusal, jaild.Unreachable)
        self.refused("host", "not a socket", jaild.status, __file__)
        with (
            mock.patch.dict(os.environ, JAILD_SOCKET=""),
            mock.patch.object(_address, "DEFAULT_SOCKET", f"{self.folder}/default"),
        ):
            self.refused("host", "systemctl start jaild", jaild.status)

    def test_a_shut_socket_names_its_group(self):
        socket = self.folder / "shut"
        socket.touch()
        os.chown(socket, 0, 1)
        socket.chmod(0o660)
        os.seteuid(65534)
        try:
            self.refused("host", f"usermod -aG {grp.getgrgid(1).gr_name}", jaild.status, socket)
        finally:
            os.seteuid(0)

    def test_waiting_jobs_outlive_a_restart(self):
        daemon = Daemon("slots = 1")
        with ThreadPoolExecutor() as pool:
            with jaild.stream(["cat"], stdin=jaild.PIPE, socket=daemon.socket, wall=60) as running:
                options = {"files": {"a": "file "}, "socket": daemon.socket}
                waiting = pool.submit(
                    sh,
                    "cat ~/a - | tee made",
                    stdin=iter(["input"]),
                    workspace=self.folder,
                    **options,
                )
                from_php = pool.submit(php_run, ["cat"], {"stdin": "php"}, daemon.socket)
                daemon.wait_for_load(waiting=2)
                daemon.process.terminate()
                eventually(lambda: jaild.status(daemon.socket)["load"]["draining"])
                running.close_input()
                self.assertTrue(running.wait().ok)
            daemon.stop()
            daemon.start()
            self.assertEqual(waiting.result(30).stdout.text, "file input")
            self.assertEqual(from_php.result(30)["stdout"]["text"], "php")
        self.assertEqual((self.folder / "made").read_text(), "file input")

    def test_only_a_job_that_has_not_started_is_sent_again(self):
        self.assertTrue(sh("true", socket=Impostor(b"", b"", frame(b"Y", b"new") + OK).socket).ok)
        for replies, connections in [([frame(b"S"), OK], 1), ([b""] * 6 + [OK], 6)]:
            impostor = Impostor(*replies)
            self.refused("host", "closed the connection", sh, "true", socket=impostor.socket)
            self.assertEqual(impostor.connections, connections)

    def test_every_wait_ends(self):
        draining = frame(
            b"X", b'{"error": {"kind": "busy", "message": "stopping", "restarting": true}}'
        )
        for limit, replies, kind, words in [
            ("SILENCE_TIMEOUT", [None], "host", "silent"),
            ("ABSENCE_LIMIT", [draining], "busy", "stopping"),
            ("DRAIN_LIMIT", [draining] * 50 + [OK], "busy", "stopping"),
        ]:
            with self.subTest(limit), mock.patch.object(_connection, limit, 0.1):
                self.refused(kind, words, sh, "true", socket=Impostor(*replies).socket)

    def test_a_refusal_has_a_code(self):
        for keys, code in [({"code": "queue_full"}, "queue_full"), ({}, "busy")]:
            error = json.dumps({"error": {"kind": "busy", "message": "full", **keys}})
            socket = Impostor(frame(b"X", error.encode())).socket
            self.assertEqual(self.refused("busy", "full", sh, "true", socket=socket).code, code)
        absent = f"{self.folder}/none"
        refusal = self.refused("host", "can't reach", sh, "true", socket=absent)
        self.assertEqual(refusal.code, "unreachable")

    def test_nonsense_is_a_fault_of_the_host(self):
        def file(name, size=0):
            return frame(b"N", json.dumps({"name": name, "size": size}).encode())

        for words, reply in [
            ("not a frame", b"HTTP/1.1 400"),
            ("not a JSON object", frame(b"R", b"[")),
            ("unreadable R frame", frame(b"R", b"{}")),
            ("not asked for", file("out/../../escape")),
            ("not asked for", file("other")),
            ("not asked for", file("/workspace/out")),
            ("only part", file("out", 2) + frame(b"F", b"a") + OK),
            ("more of a file", file("out", 1) + frame(b"F", b"ab")),
        ]:
            with self.subTest(words):
                self.refused(
                    "host", words, sh, "true", collect=["out"], socket=Impostor(reply).socket
                )
