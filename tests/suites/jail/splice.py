"""Prints what splice and sendfile do between each kind of end, for comparing a jail with the host."""

import errno
import os
import pty
import signal
import socket
import tempfile
import threading
import tty

DATA = bytes(range(48, 58))


def file():
    with tempfile.TemporaryFile() as made:
        return os.dup(made.fileno()), os.open(f"/proc/self/fd/{made.fileno()}", os.O_RDWR)


def unix():
    return tuple(end.detach() for end in socket.socketpair())


def terminal():
    master, slave = pty.openpty()
    tty.setraw(slave)
    return slave, master


def outcome(call):
    try:
        return call()
    except OSError as error:
        return errno.errorcode[error.errno]


def rest(reader):
    os.set_blocking(reader, False)
    return outcome(lambda: os.read(reader, 99))


def splice(source, sink, length):
    return os.splice(source, sink, length)


def sendfile(source, sink, length):
    return os.sendfile(sink, source, None, length)


# Each makes a reading end and a writing end.
KINDS = [file, os.pipe, unix, terminal]
for move in (splice, sendfile):
    for make_source in KINDS:
        for make_sink in KINDS:
            # Whether the kernel's sendfile reads a terminal depends on its version.
            if (move, make_source) == (sendfile, terminal):
                continue
            for length in (0, 4, 99) if os.pipe in (make_source, make_sink) else (4, 99):
                (source, feed), (drain, sink) = make_source(), make_sink()
                os.write(feed, DATA)
                moved = outcome(lambda: move(source, sink, length))  # noqa: B023
                if length:
                    print(move.__name__, make_source.__name__, make_sink.__name__, length, moved)
                    print(rest(drain), rest(source))
                for end in (source, feed, drain, sink):
                    os.close(end)

(source, feed), (drain, sink) = file(), os.pipe()
os.write(feed, DATA)
print(os.splice(source, sink, 3, offset_src=5), os.read(drain, 9), os.lseek(source, 0, os.SEEK_CUR))
print(outcome(lambda: os.splice(source, sink, 3, offset_dst=0)), outcome(lambda: os.splice(99, sink, 1)))
print(outcome(lambda: os.splice(drain, feed, 1, flags=os.SPLICE_F_NONBLOCK)))

# A call waits for its data, sends a whole file through a small buffer, and sees the end.
source, feed = unix()
threading.Timer(0.1, os.write, (feed, DATA)).start()
print(os.splice(source, sink, 99), os.read(drain, 99))
big, filler = file()
os.write(filler, DATA * 100_000)
reader = threading.Thread(target=lambda: print(os.fdopen(source, "rb").read() == DATA * 100_000))
reader.start()
print(os.sendfile(feed, big, None, 1 << 30), os.sendfile(feed, big, None, 1))
os.close(feed)
reader.join()


def interrupt(number, _):
    raise InterruptedError(errno.EINTR, signal.Signals(number).name)


source, feed = unix()
signal.signal(signal.SIGALRM, interrupt)
signal.setitimer(signal.ITIMER_REAL, 0.1)
print(outcome(lambda: os.splice(source, sink, 1)))
signal.signal(signal.SIGPIPE, lambda *_: print("SIGPIPE"))
os.close(drain)
os.write(feed, DATA)
print(outcome(lambda: os.splice(source, sink, 1)))


# SIGPIPE goes to the thread that wrote, which may block it.
def write_unheard():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    print(outcome(lambda: os.splice(source, sink, 1)), signal.sigpending())


os.write(feed, DATA)
(writer := threading.Thread(target=write_unheard)).start()
writer.join()

# A signal ends the wait in a threaded program too.
(source, feed), (drain, sink), done = unix(), os.pipe(), threading.Event()
threading.Thread(target=done.wait).start()
signal.setitimer(signal.ITIMER_REAL, 0.1)
print(outcome(lambda: os.splice(source, sink, 1)))
done.set()
