"""What is raised or warned of in place of a verdict."""

from __future__ import annotations

import sys
import warnings
from types import FrameType

_GENERAL_CODES = {"request": "invalid", "busy": "busy", "host": "host_fault"}


class Refusal(Exception):
    """There is no verdict, so give no mark.

    `kind` is "request" (fix the call), "busy" (nothing ran; try later) or "host" (tell the
    administrator). `code` is a stable word for the cause, such as "queue_full".
    """

    def __init__(self, kind: str, message: str, restarting: bool = False, code: str = "") -> None:
        super().__init__(kind, message, restarting, code)
        self.kind = kind
        self.code = code or ("restarting" if restarting else _GENERAL_CODES.get(kind, kind))
        self.message = message
        self.restarting = restarting

    def __str__(self) -> str:
        return self.message


class Unreachable(Refusal):
    """No daemon could be reached. The kind is "host"."""


class CopyWarning(UserWarning):
    """A folder is copied and not live, or something was left out of a copy."""


def protocol_error(what: str) -> Refusal:
    return Refusal("host", f"the daemon sent {what}: check that the socket is jaild's")


def warn(message: str) -> None:
    """Warns in the name of the first caller outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CopyWarning, stacklevel=level)


def some_of(items: list[str]) -> str:
    """A list that is short enough for a message."""
    rest = f"; and {len(items) - 5} more" if len(items) > 5 else ""
    return "; ".join(items[:5]) + rest
