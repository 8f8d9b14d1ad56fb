# Waits in a warm jail for a program, and runs it as `python3 FILE ARGS` would: see docs/languages.md.
#
# No frame of this file may be on the stack while the program runs. So `main` ends by raising an
# exception, with sys.excepthook set to the interpreter's own C function for running a file.
#
# Where the daemon wants a snapshot, this first imports some modules, and then goes on in each fork.

import sys

MAIN_GLOBALS = {name: value for name, value in globals().items() if name != "sys"}
COLD_MODULES = list(sys.modules)
# Since 3.13, -c imports linecache, which a cold start does not.
if COLD_MODULES[-1] == "linecache":
    COLD_MODULES.pop()
# False under -P or -I.
SEARCHES_BESIDE_SCRIPT = sys.path[0] == ""
if SEARCHES_BESIDE_SCRIPT:
    del sys.path[0]

import _ctypes
import _io
import _socket
import _thread
import _weakref
import gc
import os
import time

# Before 3.10, atexit's handlers belong to one copy of the module, which must stay loaded.
CAN_EXIT_QUICKLY = sys.version_info >= (3, 10)
if CAN_EXIT_QUICKLY:
    import atexit

CHANNEL = 3
SNAPSHOT = 63
MAX_MESSAGE = 64 * 1024
# With more new objects than this, a look at them all would cost the job memory.
MAX_EXAMINED = 50_000
# The earliest that this process can have started: the daemon allows a runtime 5 s.
BEGAN = time.time() - 5
# In a fork: the top-level names that its imports looked for, and the files that they read.
# An annotation here would end up in the program's own `__annotations__`.
SOUGHT = set[str]()
LOADED = list[str]()


class Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_PYTHONAPI


class Pointer(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "P"


# Gives up its one item when the program has run to its end.
SUCCESS = iter([0])
# `types.MethodType`, which binds a first argument.
METHOD = type(os.environ.get)


class ExitOnSuccess(dict[int, None]):
    # Handles the run's status without a Python frame, which a tracer left on would see. Status 0
    # is no key, so it exits. On -1 the hook returns, and Python exits with 1 or dies of the SIGINT.
    __missing__ = staticmethod(METHOD(next, map(sys.exit, SUCCESS)))  # type: ignore[misc]


def namespace(**attributes: object) -> object:
    return type(sys.implementation)(**attributes)


def c_function(name: str, returns: object) -> Function:
    function = Function((name, namespace(_handle=_ctypes.dlopen(None))))  # type: ignore[arg-type]
    function.restype = returns  # type: ignore[assignment]
    return function


class QuickExit:
    """Spares the exit the teardown of the modules that the program found loaded, which would take
    longer than most programs do. Where the status is known to be 0, it spares it all teardown.
    Both are safe only where no finalizer has anything to do.

    It runs after the program's own exit handlers, when this file's globals are gone.
    """

    def __init__(self) -> None:
        self.modules: dict[str, object] = {}
        self.most_blocks = 0
        self.sys, self.os, self.gc, self.atexit, self.thread = sys, os, gc, atexit, _thread
        self.file, self.reference = _io._IOBase, _weakref.ReferenceType
        self.leak = c_function("Py_IncRef", None)
        self.address = Pointer(id(self.modules))
        self.success, self.exit = SUCCESS, c_function("exit", None)
        atexit.register(gc.unfreeze)
        # Calls `run` only where no tracer or profiler would see it. That test takes no Python frame.
        watchers = zip(iter(sys.gettrace, 0), iter(sys.getprofile, 0), [None])
        atexit.register(any, map(self.run, filter((None, None, None).__eq__, watchers)))

    def has_finalizer(self, it: object) -> bool:
        if issubclass(type(it), self.file) and type(it).__module__ == "_io":
            return not (it.closed or it.fileno() == 0)  # type: ignore[attr-defined]
        if issubclass(type(it), self.reference):
            maker = getattr(it.__callback__, "__module__", None)  # type: ignore[attr-defined]
            return maker not in (None, "weakref", "_weakrefset")
        return True

    def is_safe(self) -> bool:
        if self.thread._count() or self.sys.getallocatedblocks() > self.most_blocks:
            return False
        new = self.gc.get_objects()
        kinds = {self.reference, *(it for it in set(map(type, new)) if hasattr(it, "__del__"))}
        # What else has an effect when it is freed holds a descriptor, as a database does.
        is_closed = self.os.listdir("/proc/self/fd") == ["0", "1", "2", "3"]
        return is_closed and not any(self.has_finalizer(it) for it in new if type(it) in kinds)

    def run(self, _: object) -> None:
        try:
            if self.sys._getframe().f_back or not self.is_safe():
                return
            streams = self.sys.stdout, self.sys.stderr
            if next(self.success, 1) and streams == (self.sys.__stdout__, self.sys.__stderr__):
                for stream in streams:
                    stream.flush()  # type: ignore[union-attr]
                self.exit(0)
        except Exception:  # noqa: BLE001
            return
        self.atexit.unregister(self.gc.unfreeze)
        self.leak(self.address)
        for name in self.modules:
            self.sys.modules.pop(name, None)


def freeze() -> None:
    if quick_exit:
        kept = ("sys", "builtins", "__main__", "__mp_main__")
        quick_exit.modules.update(it for it in sys.modules.items() if it[0] not in kept)
        quick_exit.most_blocks = sys.getallocatedblocks() + MAX_EXAMINED
        gc.freeze()


class Spy:
    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if path is None:
            SOUGHT.add(name)


def import_ahead(names: list[str]) -> None:
    sys.meta_path.insert(0, Spy)
    for name in names:
        __import__(name)
    sys.meta_path.remove(Spy)
    # OpenBLAS ends its threads at a fork, and starts them again when it needs them.
    if len(os.listdir("/proc/self/task")) > 1:
        os.waitpid(os.fork() or os._exit(0), 0)
    # Not `getattr`, which would load a lazy module.
    modules = [it for name, it in sys.modules.items() if name not in COLD_MODULES]
    files = {vars(it).get("__file__") for it in modules if type(it) is type(sys)}
    LOADED.extend(file for file in files if isinstance(file, str))
    for folder in filter(os.path.isdir, sys.path):
        LOADED.extend(f"{folder}/{name}" for name in os.listdir(folder) if name.endswith(".pth"))


def fork() -> None:
    """Saves this process, and returns in each job that is restored from it."""
    import_ahead(os.read(CHANNEL, MAX_MESSAGE).decode().split("\0")[:-1])
    kinds = tuple(filter(None, [getattr(sys.modules.get("random"), "Random", None)]))
    generators = [it for it in gc.get_objects() if issubclass(type(it), kinds)]
    os.write(CHANNEL, "\0".join(sys.modules).encode()[:MAX_MESSAGE])
    os.read(CHANNEL, 1)
    freeze()
    c_function("jaild_snapshot", None)()
    for generator in generators:
        generator.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)
    if logging := sys.modules.get("logging"):
        vars(logging)["_startTime"] = time.time_ns() if sys.version_info >= (3, 13) else time.time()


def receive(greeting: bytes) -> list[str]:
    channel = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, CHANNEL)
    os.write(CHANNEL, greeting)
    message, rights, _, _ = channel.recvmsg(MAX_MESSAGE, _socket.CMSG_SPACE(4))
    if not message:
        os._exit(0)
    for _, _, data in rights:
        replace_stdin(int.from_bytes(data, sys.byteorder))
    channel.detach()
    return [os.fsdecode(word) for word in message.split(b"\0")[:-1]]


def answer(byte: bytes) -> None:
    os.write(CHANNEL, byte)
    os.close(CHANNEL)


def replace_stdin(descriptor: int) -> None:
    os.dup2(descriptor, 0)
    os.close(descriptor)
    # The old stream remembers that it can't seek.
    old = sys.stdin
    new = open(0, encoding=old.encoding, newline="\n", closefd=False)  # noqa: SIM115
    new.reconfigure(errors=old.errors, write_through=old.write_through)  # type: ignore[union-attr]
    new.buffer.raw.name = "<stdin>"  # type: ignore[attr-defined]
    vars(sys).update(stdin=new, __stdin__=new)


def is_importable(path: str) -> bool:
    for hook in sys.path_hooks:
        try:
            hook(path)
        except ImportError:
            continue
        return True
    return False


def is_outdated() -> bool:
    # Of Python itself, only the folders in which an installer replaces files: every job pays for this.
    for path in sys.executable, *sys.path, *os.environ["PATH"].split(":"):
        is_jobs_own = f"{path}/".startswith(("/work/", "/tmp/", "/program/")) or path[:1] != "/"
        if not is_jobs_own and os.access(path, os.F_OK) and os.stat(path).st_ctime > BEGAN:
            return True
    try:
        return any(os.stat(path).st_ctime > BEGAN for path in LOADED)
    except OSError:
        return True


def would_import_otherwise(folder: str) -> bool:
    """Whether the job has its own `random.py` or `matplotlibrc`, which the imports would have met."""
    return bool(SOUGHT) and (
        any(name.partition(".")[0] in SOUGHT for name in os.listdir(folder))
        or any(name.endswith("rc") and os.path.isfile(name) for name in os.listdir())
        or os.path.exists(".config")
    )


def uses_the_collector(path: str) -> bool:
    """Such a program can count objects, or see those that are frozen."""
    with _io.FileIO(path) as file:
        text = file.read(MAX_MESSAGE)
    return b"gc." in text or b"from gc " in text


def start_cold(words: list[str], why: bytes) -> None:
    answer(why)
    with open("/proc/self/cmdline", "rb") as file:
        command = file.read().split(b"\0")[:-3]
    os.execvp(command[0], command + [os.fsencode(word) for word in words])


def prepare(words: list[str]) -> None:
    if is_outdated():
        start_cold(words, b"o")
    path = os.path.join(os.getcwd(), words[0])
    name, folder = os.fsencode(path), os.path.dirname(os.path.realpath(path))
    is_plain = os.path.isfile(path) and os.access(path, os.R_OK) and not is_importable(path)
    if not is_plain or uses_the_collector(path) or would_import_otherwise(folder):
        start_cold(words, b"c")
    answer(b"s")
    script = Pointer(fopen(name, b"rb"))
    if not script:
        raise OSError(f"can't open {path}")
    sys.path_importer_cache[path] = None
    if SEARCHES_BESIDE_SCRIPT:
        sys.path.insert(0, folder)
    sys.argv[:] = words
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[-2:] = words
    main = sys.modules["__main__"] = type(sys)("__main__")
    vars(main).update(MAIN_GLOBALS)
    if "__mp_main__" in sys.modules:
        sys.modules["__mp_main__"] = main
    # These turn the hook's three arguments into a FILE *, its name, and "close it".
    converters = lambda _: script, lambda _: name, remove_loader
    run_file.argtypes = [namespace(from_param=each) for each in converters]  # type: ignore[misc]


def remove_loader(_: object) -> int:
    sys.excepthook = cold_hook
    for name in "last_exc", "last_type", "last_value", "last_traceback":
        vars(sys).pop(name, None)
    # A module that is held here would outlive the program's objects at exit, and delay them.
    globals().clear()
    return 1


cold_hook = sys.excepthook
fopen = c_function("fopen", Pointer)
run_file = c_function("PyRun_SimpleFileEx", ExitOnSuccess({-1: None}).__getitem__)
# The call of the hook will count as one level of recursion.
c_function("Py_LeaveRecursiveCall", None)()
for module in sys.modules.keys() - COLD_MODULES:
    del sys.modules[module]
sys.path_importer_cache.pop(os.getcwd(), None)
quick_exit = QuickExit() if CAN_EXIT_QUICKLY else None


def main() -> None:
    """Called once this file has run. Python keeps a file's syntax tree, of about 1 MB, until then."""
    is_forked = os.access(f"/proc/self/fd/{SNAPSHOT}", os.F_OK)
    if is_forked:
        fork()
    else:
        freeze()
    prepare(receive(b"f" if is_forked else b"r"))
    sys.excepthook = run_file
    # The exception keeps the hook alive.
    raise RuntimeError(run_file)
