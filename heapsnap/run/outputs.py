"""Where a run's profile goes: the names, with their placeholders, and the writing."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, NamedTuple

from heapsnap.errors import HeapsnapError
from heapsnap.formats import files

if TYPE_CHECKING:
    from heapsnap.model import Process, Profile


def expand(template: str, pid: int) -> str:
    def value(match: re.Match[str]) -> str:
        if (name := match[2]) is not None:
            if name not in os.environ:
                raise HeapsnapError(f"The output's name uses the variable {name!r}, which is not set.")
            return os.environ[name]
        if match[1] not in ("p", "h", "%"):
            raise HeapsnapError(f"{match[0]!r} in the output's name is none of %p, %h, %q{{VAR}} and %%.")
        return {"p": str(pid), "h": os.uname().nodename, "%": "%"}[match[1]]

    return re.sub(r"%(q\{([^}]*)\}|.?)", value, template, flags=re.DOTALL)


def save_profile(profile: Profile, path: str) -> str:
    """An empty path stands for the default name. Returns the name used."""
    if not path:
        return files.save_default(profile)
    from heapsnap.formats import hs

    hs.save(profile, path)
    return path


class Outputs(NamedTuple):
    profile_template: str | None
    massif_template: str | None = None
    threshold: float = 0  # this and the next are for Massif's format
    detailed_freq: int = 1

    @property
    def _wants_profile(self) -> bool:
        return self.profile_template is not None or self.massif_template is None

    def check(self, pid: int) -> str:
        """Raises unless all can be written. Returns the profile's path, or nothing for the default."""
        path = expand(self.profile_template or "", pid)
        if self.massif_template is not None:
            files.check_destination(massif_path := expand(self.massif_template, pid), "massif")
            if path and os.path.realpath(path) == os.path.realpath(massif_path):
                raise HeapsnapError("-o and --massif-out-file name the same file; give each its own.")
        if self.profile_template is not None:
            files.check_destination(path)
        elif self._wants_profile:
            files.check_default_destination()
        return path

    def save(self, profile: Profile, path: str) -> list[str]:
        """The names of the files written."""
        names = [save_profile(profile, path)] if self._wants_profile else []
        if self.massif_template is not None:
            from heapsnap.formats import massif_export

            # Massif's format holds one process, so of those that share a name the largest has it.
            by_name: dict[str, Process] = {}
            for process in sorted(profile.processes, key=lambda process: process.peak.total_bytes):
                by_name[expand(self.massif_template, process.pid)] = process
            for name, process in reversed(by_name.items()):
                files.check_destination(name, "massif")
                with files.replace_atomically(name) as file:
                    massif_export.write(
                        profile, process, file, threshold=self.threshold, detailed_freq=self.detailed_freq
                    )
                names.append(name)
        return names
