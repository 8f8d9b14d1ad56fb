"""What the student's jail may do with the test's objects, and which of its own names it may use.

Everything is refused unless it is listed here. Tests lend callbacks, mocks, iterators and their
own fakes. None of those may lead on to a frame, a module, a mock's record or the test's files.
"""

from __future__ import annotations

import io
import pickle
import sys
import types
from contextlib import ContextDecorator
from typing import Any

from jaild_channel import ORIGINAL_BUILTINS
from jaild_errors import is_plain_error, is_verdict
from jaild_standins import is_standin
from jaild_values import CONTAINERS, VALUES, find, is_in_work, kind_name, library, name_of

__builtins__ = ORIGINAL_BUILTINS

# The modules whose objects give nothing away through their public names.
_HARMLESS = frozenset(
    {
        "builtins",
        "abc",
        "collections",
        "collections.abc",
        "typing",
        "enum",
        "numbers",
        "types",
        "itertools",
        "io",
        "_io",
        "datetime",
        "decimal",
        "fractions",
        "_thread",
        "queue",
        "_queue",
        "random",
        "_random",
        "_csv",
        "re",
        "gettext",
    }
)
_HARMLESS_CLASSES = frozenset(
    {
        "argparse:Namespace",
        "argparse:_AttributeHolder",
        "tempfile:_TemporaryFileWrapper",
        "tempfile:SpooledTemporaryFile",
        "threading:Event",
        "threading:Semaphore",
        "sqlite3:Connection",
        "sqlite3:Cursor",
        "sqlite3:Row",
        "socket:socket",
        "_socket:socket",
        "_pytest.capture:CaptureIO",
    }
)
_SEALED = (types.FrameType, types.CodeType, types.ModuleType, types.CellType)
# Names that follow attribute paths, load code, or show what a test did not pass.
_NEVER = {
    "str": ("format", "format_map"),
    "Connection": ("load_extension", "enable_load_extension"),
    "AttributeError": ("obj",),
}
_DESCRIPTIVE = frozenset(
    {
        "__name__",
        "__qualname__",
        "__doc__",
        "__module__",
        "__isabstractmethod__",
        "__bases__",
        "__mro__",
        "__slots__",
        "__match_args__",
        "_fields",
        "_asdict",
        "_replace",
        "_make",
        "_name_",
        "_value_",
        "__members__",
    }
)
_ALWAYS = frozenset(
    f"__{name}__" for name in ("call", "iter", "next", "eq", "ne", "hash", "bool", "enter", "exit")
)
_FRAMEWORKS = ("_pytest", "pytest", "pluggy", "unittest", "mock", "jaild_", "hypothesis")
_PURE_FUNCTIONS = frozenset(
    {
        "abs",
        "all",
        "any",
        "ascii",
        "bin",
        "callable",
        "chr",
        "divmod",
        "hash",
        "hex",
        "len",
        "max",
        "min",
        "oct",
        "ord",
        "pow",
        "repr",
        "round",
        "sorted",
        "sum",
    }
)
_PLAIN_CLASSES = frozenset(
    {
        "inspect:_empty",
        "_io:StringIO",
        "_io:BytesIO",
        "re:Match",
        "abc:ABC",
        "typing:Generic",
        "typing:Any",
        "datetime:tzinfo",
        "pathlib:Path",
        "pathlib:PurePath",
        "types:NoneType",
        "types:SimpleNamespace",
        "enum:Enum",
        "enum:IntEnum",
        "enum:Flag",
    }
)


def is_tests_own(it: Any) -> bool:
    """Whether a file of tests defines this class or function."""
    return is_in_work(sys.modules.get(it.__module__))


def is_tests_function(it: Any) -> bool:
    return type(it) is types.FunctionType and is_tests_own(it)


def _is_harmless(kind: type) -> bool:
    name = name_of(kind) or ""
    is_listed = name.partition(":")[0] in _HARMLESS or name in _HARMLESS_CLASSES
    # Some of Python's own types, such as a list's iterator, have no name to be found by.
    is_native = kind.__module__ in _HARMLESS and not kind.__flags__ & (1 << 9)
    return is_listed or is_native or is_tests_own(kind)


def mock_class(it: Any) -> Any:
    """`NonCallableMock`, if this is a mock, or a function that `autospec` made for one."""
    inner = vars(it).get("mock") if type(it) is types.FunctionType else it
    bases = type.mro(type(inner))
    return next((base for base in bases if base.__name__ == "NonCallableMock"), None)


def is_fake(it: Any) -> bool:
    return is_standin(it) or bool(mock_class(it)) or is_tests_own(type(it))


def lends_class(kind: type) -> bool:
    """Whether the student's code may make instances: not of a subclass of `FileIO`, say."""
    return is_tests_own(kind) and all(
        is_tests_own(base)
        or _is_harmless(base)
        and base.__module__ not in ("_io", "sqlite3", "socket")
        for base in kind.__mro__
    )


def is_open(it: Any) -> bool:
    """Whether all that `it` holds in public may be seen."""
    if is_sealed(it) or name_of(it) or issubclass(type(it), BaseException) and is_verdict(it):
        return False
    return (
        lends_class(it) if issubclass(type(it), type) else all(map(_is_harmless, type(it).__mro__))
    )


def may_name(it: Any, name: str, is_students: bool) -> bool:
    """Whether an attribute may be read or written. `is_students` says that the student set it."""
    if is_sealed(it):
        return False
    if name in _DESCRIPTIVE or is_students:
        return True
    if name.startswith("_"):
        # A library may ask for a constructor's parameters.
        return name == "__init__" and isinstance(it, type) and is_open(it)
    if mock := mock_class(it):
        is_api = hasattr(mock, name) or name.startswith(("assert", "await"))
        return not is_api and name not in ("mock", "method_calls")
    bases = it.__mro__ if issubclass(type(it), type) else type(it).__mro__
    owner = next((base for base in bases if name in vars(base)), None)
    if is_open(it):
        return not any(name in _NEVER.get(base.__name__, ()) for base in bases)
    # A TestCase that is a listener too shows only the methods that were written for that.
    is_method = (
        owner is not None and is_tests_own(owner) and type(vars(owner)[name]) is types.FunctionType
    )
    return is_method and not name.lower().startswith(("test", "setup", "teardown", "assert"))


def may_add(it: Any, name: str) -> bool:
    """Whether the student's code may give `it` a private attribute of its own."""
    if (
        name.startswith("__")
        and name.endswith("__")
        or name.startswith("_mock")
        or name == "_as_parameter_"
    ):
        return False
    return is_open(it) and not mock_class(it) and not hasattr(it, name)


def may_use(it: Any, special: str) -> bool:
    if is_sealed(it) or name_of(it):
        return False
    # As a decorator, a context manager copies the attributes of whatever it is given.
    if special == "__call__" and issubclass(type(it), ContextDecorator):
        return False
    return special in _ALWAYS or bool(mock_class(it)) or is_open(it)


def is_sealed(value: Any) -> bool:
    return issubclass(type(value), _SEALED)


def twin(name: str) -> Any:
    """The host's class or function that the student's jail names, if it is harmless in its hands.

    A test calls what the student's module gives it, and may pass it the student's own strings.
    """
    module, _, own = name.partition(":")
    if name in VALUES or name in CONTAINERS:
        library(module)
    found = find(name)
    if "#" in name:
        return found if name_of(type(found)) == name.partition("#")[0] else None
    if found is None or name_of(found) != name:
        return None
    if not isinstance(found, type):
        is_pure = module in ("math", "_operator") and own != "call"
        return found if is_pure or module == "builtins" and own in _PURE_FUNCTIONS else None
    is_plain = (
        module in ("collections.abc", "numbers")
        or name in _PLAIN_CLASSES
        or module == "ast"
        and hasattr(found, "_fields")
    )
    is_builtin = module == "builtins" and own not in ("type", "super", "map", "filter")
    kind = kind_name(found)
    # numpy's array class would make objects out of raw addresses.
    is_value = not kind.startswith(("types:", "numpy:ndarray")) and (
        kind in VALUES or kind in CONTAINERS or ":generic" in kind
    )
    return found if is_plain or is_builtin or is_value or is_plain_error(found) else None


def class_twin(name: str) -> Any:
    """Like `twin`, for the `__class__` of a stand-in, which is how `inspect` knows a function."""
    is_native = name.startswith("types:") and name != "types:CodeType"
    return find(name) if is_native and isinstance(find(name), type) else twin(name)


class _Pickler(pickle.Pickler):
    def reducer_override(self, it: Any) -> Any:
        kind = it if issubclass(type(it), type) else type(it)
        is_function = type(it) is types.FunctionType
        if is_standin(it) or is_tests_own(kind) or kind.__module__.startswith(_FRAMEWORKS):
            raise pickle.PicklingError
        if is_function and not name_of(it):
            raise pickle.PicklingError
        return NotImplemented


def pickled(it: Any) -> bytes | None:
    """A copy of a library's object that may not be lent. Only the student's jail unpickles."""
    is_alias = type(it).__module__ in ("typing", "types") and hasattr(type(it), "__or__")
    if not is_alias and (is_open(it) or name_of(it) or isinstance(it, (type, BaseException))):
        return None
    if type(it).__module__ == "functools":
        return None
    return dumped(it)


def dumped(it: Any) -> bytes | None:
    """None if it holds anything that the tests defined."""
    stream = io.BytesIO()
    try:
        _Pickler(stream).dump(it)
    except Exception:
        return None
    return stream.getvalue()
