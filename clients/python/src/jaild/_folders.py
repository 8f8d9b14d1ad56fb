"""The workspace and mounts: passed as descriptors, or copied where the host can't id-map them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from ._errors import Refusal, some_of, warn
from ._files import OPEN_FOLDER, Tree, ancestors
from ._reply import WORKSPACE, Collected
from ._result import Result
from ._store import FolderWriter, bring_back

# The limit on all the copied folders of one job together.
MAX_COPY_BYTES = 256 << 20
# Ends a `not_collected` that is too long to name everything.
_AND_MORE = "..."


@dataclass
class Folder:
    place: str
    path: str
    descriptor: int
    copy: Tree | None = None

    @property
    def source(self) -> str:
        return "copied" if self.copy else "passed"


def open_descriptor(path: Any, flags: int, cleanup: ExitStack) -> int:
    descriptor = os.open(path, flags)
    cleanup.callback(os.close, descriptor)
    return descriptor


class Folders:
    def __init__(self, workspace: Any, mounts: Mapping[str, Any], cleanup: ExitStack) -> None:
        def opened(place: str, path: Any) -> Folder:
            # O_DSYNC is the protocol's mark for a folder that must never be mounted writable.
            flags = OPEN_FOLDER if place == WORKSPACE else OPEN_FOLDER | os.O_DSYNC
            return Folder(place, os.path.realpath(path), open_descriptor(path, flags, cleanup))

        self._conflicts: list[str] = []
        self._workspace = None if workspace is None else opened(WORKSPACE, workspace)
        self._mounts = [opened(os.fspath(place), path) for place, path in mounts.items()]
        self._all = [self._workspace, *self._mounts] if self._workspace else self._mounts
        self._namespace = (
            [open_descriptor("/proc/self/ns/mnt", os.O_RDONLY, cleanup)] if self._all else []
        )

    def keys(self) -> dict[str, Any]:
        """The keys of the J frame that describe the folders."""
        keys: dict[str, Any] = {"workspace": self._workspace.source} if self._workspace else {}
        if self._mounts:
            keys["mounts"] = [
                {"path": mount.place, "source": mount.source} for mount in self._mounts
            ]
        return keys

    def descriptors(self) -> list[int]:
        passed = [folder.descriptor for folder in self._all if not folder.copy]
        return passed and passed + self._namespace

    def copies(self) -> list[Tree]:
        return [folder.copy for folder in self._all if folder.copy]

    def passed_among(self, places: list[str]) -> list[Folder]:
        return [folder for folder in self._all if not folder.copy and folder.place in places]

    def copy(self, folder: Folder) -> None:
        folder.copy = Tree(folder.place)
        try:
            folder.copy.add_path(".", folder.path)
            if (
                sum(it.size for tree in self.copies() for it in tree.entries.values())
                > MAX_COPY_BYTES
            ):
                raise Refusal(
                    "request", f"more than {MAX_COPY_BYTES >> 20} MB can't be copied: send less"
                )
        except Refusal as error:
            hint = "or move it to a local file system such as ext4, XFS or Btrfs"
            raise Refusal(
                "request", f"{folder.path!r} can't be id-mapped here, and {error}, {hint}"
            ) from None

    def bring_back(self, came: dict[str, Collected], result: Result) -> None:
        if not self._workspace or not self._workspace.copy:
            return
        prefix = f"{WORKSPACE}/"
        # A mount hides what the workspace has at its place.
        hidden = {
            it.place.removeprefix(prefix) for it in self._mounts if it.place.startswith(prefix)
        }
        unknown = hidden | {name.removeprefix(prefix) for name in _left_behind(result)}
        is_whole = (
            result.verdict != "cancelled"
            and "." not in unknown
            and _AND_MORE not in result.not_collected
        )
        store = FolderWriter(self._workspace.descriptor, self._workspace.path)
        self._conflicts = store.conflicts
        bring_back(
            store,
            self._workspace.copy,
            {name: it for name, it in came.items() if hidden.isdisjoint(ancestors(name))},
            lambda name: is_whole and unknown.isdisjoint(ancestors(name)),
        )

    def warn_of_losses(self, result: Result) -> None:
        reasons = result.raw.get("not_collected_reasons", {})
        left = [
            f"{name!r}: {reasons.get(name, 'it was left out')}" for name in _left_behind(result)
        ]
        left += [
            f"{name!r}: yours is not what the job was given, so it stays"
            for name in self._conflicts
        ]
        if left:
            warn(f"not brought back from the copied workspace: {some_of(left)}")
        elif result.verdict == "cancelled" and self._workspace and self._workspace.copy:
            warn(
                "the job was cancelled, so only some of its changes to the copied workspace may have come back"
            )


def _left_behind(result: Result) -> list[str]:
    return [name for name in result.not_collected if name.startswith(f"{WORKSPACE}/")]
