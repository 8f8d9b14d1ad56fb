"""The `student` fixture, which passes only copies of plain data."""

from __future__ import annotations

from typing import Any

from jaild_channel import Uncarriable
from jaild_copies import COPIER, copy_of
from jaild_failure import Failure
from jaild_heap import Copy
from jaild_session import Session, StudentError


class Student:
    """The submission, in its own jail. Its module is loaded at a test's first request."""

    Error = StudentError

    def __init__(self, session: Session) -> None:
        self._session = session
        self._typed: str | None = None

    def __repr__(self) -> str:
        return "student"

    def call(self, name: str, /, *args: object, **kwargs: object) -> Any:
        """The value that the function returns."""
        return self._call("call", name, args, kwargs)

    def arguments_after(self, name: str, /, *args: object, **kwargs: object) -> Any:
        """The positional arguments, as a call of the function leaves them."""
        return self._call("arguments_after", name, args, kwargs)

    def get(self, name: str) -> Any:
        """The value of a variable."""
        return self._request("get", name)

    def has(self, name: str) -> bool:
        return self._request("has", name) is True

    def given(self, name: str) -> Any:
        """The value of a variable as the setup code left it."""
        self._session.connect()
        given = self._session.given or {}
        if name not in given:
            raise NameError(f"the setup code leaves no plain value named {name!r}", name=name)
        return COPIER.decode(copy_of(given[name]))

    def feed(self, text: str) -> None:
        """Sets what `input` reads from now on."""
        self._typed = text

    @property
    def stdout(self) -> str:
        """All that the student's code has printed in this test."""
        return self._whole(1)

    @property
    def stderr(self) -> str:
        return self._whole(2)

    def _load(self) -> None:
        session = self._session
        session.connect()
        if not session.is_loaded:
            session.is_loaded, typed, self._typed = True, self._typed, None
            session.load("load", typed)

    def _request(self, action: str, *details: Any) -> Any:
        try:
            copied = Copy(copy_of(details))
        except Uncarriable as error:
            raise TypeError(f"an argument for {details[0]} is or holds {error}") from None
        self._load()
        typed, self._typed = self._typed, None
        return self._session.ask(action, typed, copied)

    def _whole(self, stream: int) -> str:
        self._load()
        if stream in self._session.trial.cut:
            raise Failure("output")
        return self._session.trial.text(stream)

    def _call(self, action: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._session.trial.call = name, tuple(kwargs), (*args, *kwargs.values())
        return self._request(action, name, args, kwargs)
