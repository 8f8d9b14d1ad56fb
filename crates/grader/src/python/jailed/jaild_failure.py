"""How a test ends because of the student's code, and what stands for a name that it lacks."""

from __future__ import annotations

from typing import Any, NoReturn

from jaild_link import LinkLost


class Failure(LinkLost):
    """The test can't go on. No `pytest.raises(Exception)` takes it for the student's exception."""

    def __init__(self, kind: str, message: str = "", traceback: str = "") -> None:
        super().__init__(message)
        self.kind, self.message, self.traceback = kind, message, traceback

    @classmethod
    def while_loading(cls, error: BaseException, traceback: str) -> Failure:
        kind = "compile" if isinstance(error, SyntaxError) else "wrong_answer"
        message = f"The program raised {type(error).__name__} while it was being loaded: {error}"
        return cls(kind, message, traceback)


class Missing(type):
    """Takes the place of what a file of tests could not get from the student while it loaded.

    Until the tests start, any use gives it back, so that the file still loads. Then any use fails
    the test. It is a class, so that it can be a base class too.
    """

    is_loading = True
    # Without a reference solution, a loop over one would silently drop tests.
    may_be_empty = True

    @classmethod
    def make(cls, name: str, failure: Failure) -> Missing:
        return type.__new__(cls, name, (BaseException,), {"_jaild_failure": failure})

    def __new__(cls, _: str, bases: tuple[Any, ...], *__: Any, **___: Any) -> Any:
        return next(base for base in bases if type(base) is Missing)

    def __init__(cls, *_: Any, **__: Any) -> None:
        pass

    @property
    def failure(cls) -> Failure:
        found: Failure = vars(cls)["_jaild_failure"]
        return found

    def fail(cls) -> NoReturn:
        raise cls.failure.with_traceback(None)

    def absorb(cls, *_: Any, **__: Any) -> Any:
        return cls if Missing.is_loading else cls.fail()

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or name == "pytestmark":
            raise AttributeError(name)
        return Missing.make(name, cls.failure) if Missing.is_loading else cls.fail()

    def __iter__(cls) -> Any:
        return iter(()) if Missing.is_loading and Missing.may_be_empty else cls.fail()

    def __bool__(cls) -> bool:
        return bool(cls.absorb() is cls)

    def __eq__(cls, other: object) -> bool:
        return cls.absorb() is other

    def __instancecheck__(cls, _: object) -> bool:
        return cls.absorb() is None

    __hash__ = type.__hash__


for _name in [
    "call",
    "getitem",
    "setitem",
    "lt",
    "le",
    "gt",
    "ge",
    "neg",
    "enter",
    "exit",
    "contains",
]:
    setattr(Missing, f"__{_name}__", Missing.absorb)
for _name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "and",
    "or",
    "xor",
]:
    setattr(Missing, f"__{_name}__", Missing.absorb)
    setattr(Missing, f"__r{_name}__", Missing.absorb)
