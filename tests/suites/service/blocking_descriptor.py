"""Passes the daemon a descriptor whose release blocks, says `ready`, and keeps it so until stdin ends.

usage: blocking_descriptor.py SOCKET linger|fuse with-frame|unread|out-of-band FOLDER
"""

import ctypes
import os
import socket
import struct
import sys

path, kind, way, folder = sys.argv[1:]
held = []


def lingering():
    """A loopback connection whose unsent data nobody reads."""
    server = socket.create_server(("127.0.0.1", 0))
    client = socket.create_connection(server.getsockname())
    held.extend([server, server.accept()])
    client.setblocking(False)
    try:
        while True:
            client.send(bytes(65536))
    except BlockingIOError:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 300))
    return client.detach()


def serve_fuse(device):
    """Serves one empty file, and answers only its opener's FLUSH."""
    opener = None
    attributes = struct.pack("6Q10I", 2, 0, 0, 0, 0, 0, 0, 0, 0, 0o100666, 1, 0, 0, 0, 4096, 0)
    replies = {
        26: struct.pack("4I2HI", 7, 22, 0, 0, 0, 0, 4096),  # INIT
        1: struct.pack("4Q2I", 2, 0, 300, 300, 0, 0) + attributes,  # LOOKUP
        14: bytes(16),  # OPEN
        25: b"",  # FLUSH
    }
    while True:
        _, opcode, unique, _, _, _, pid = struct.unpack_from("IIQQ3I", os.read(device, 1 << 20))
        opener = pid if opcode == 14 else opener
        if opcode in (2, 36, 42) or (opcode == 25 and pid != opener):
            continue
        body = replies.get(opcode, b"")
        error = 0 if opcode in replies else -38
        os.write(device, struct.pack("IiQ", 16 + len(body), error, unique) + body)


def fuse_file():
    device, libc = os.open("/dev/fuse", os.O_RDWR), ctypes.CDLL(None)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
    assert libc.mount(b"test", folder.encode(), b"fuse", 0, options) == 0
    if os.fork() == 0:
        libc.prctl(1, 9)  # Die with the parent.
        serve_fuse(device)
    os.close(device)
    return os.open(f"{folder}/file", os.O_RDWR)


descriptor = lingering() if kind == "linger" else fuse_file()
daemon = socket.socket(socket.AF_UNIX)
daemon.connect(path)
# No frame starts like this, so the daemon hangs up, and leaves the rest unread.
junk = b"\xff" * 8
if way == "unread":
    daemon.sendall(junk * 12_000)
rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", descriptor))]
daemon.sendmsg([b"\xff"], rights, socket.MSG_OOB if way == "out-of-band" else 0)
daemon.sendall(junk)
os.close(descriptor)
print("ready", flush=True)
sys.stdin.read()
