"""The releases of a backend that this machine can install."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeGuard

from ..errors import BackendUnavailableError
from ..runtimes import index
from ..runtimes.installable import InstallableSpec
from ..runtimes.pythons import find_python
from ..runtimes.releases import Release
from ..runtimes.spec import Spec
from ..text import counted
from .search import Result, boundary, search_outward, ways_from


@dataclass(frozen=True)
class Releases:
    spec: InstallableSpec
    runtime: str
    usable: tuple[str, ...]
    """Those that are installed or can be, the oldest first."""
    installed: frozenset[str]
    blocked: Mapping[str, str]
    """Those that the index has but this machine cannot run, each with the reason."""
    notes: tuple[str, ...]

    def around(self, own: str) -> tuple[list[str], int, set[int]]:
        """Return the usable releases with this one among them, its position, and those of the installed ones."""
        versions = in_order({*self.usable, own})
        return versions, versions.index(own), {at for at, each in enumerate(versions) if each in self.installed}

    @property
    def download(self) -> str:
        """Say how much a search will download. Which releases it needs depends on what it finds."""
        if not (sizes := [self.spec.release(each).megabytes for each in self.usable if each not in self.installed]):
            return f"Nothing will be downloaded: each release of {self.runtime} that can be tried is installed."
        count = min(len(sizes), 2 * len(self.usable).bit_length())
        return (
            f"The search will download up to about {count * max(sizes):,} MB: some {count} of the "
            f"{counted(len(self.usable), 'release')} of {self.runtime}, at about {max(sizes):,} MB each. "
            "They are kept for later searches."
        )


def has_releases(spec: Spec) -> TypeGuard[InstallableSpec]:
    return isinstance(spec, InstallableSpec) and "version" in spec.keys


def releases_of(spec: InstallableSpec) -> Releases:
    """Ask the index that pip is set to, and download nothing. Without an index, the installed releases remain."""
    oldest = spec.release("{}.{}".format(*min(spec.pythons)))
    pythons = {minors: find_python(minors) for minors in spec.pythons.values()}
    listed, trouble = index.versions_of(oldest.package, {python.minor for python in pythons.values()})
    releases = [
        release
        for minor, versions in listed.items()
        for release in _supported(spec, versions)
        if pythons[release.version.pythons].minor == minor
    ]
    notes = []
    if trouble:
        releases += [each for each in _supported(spec, oldest.installed_versions()) if not each.download]
        notes.append(f"{trouble}, so releases that are not installed yet may be missing.")
    obstacles = {each.version.text: each.download and each.obstacle(pythons[each.version.pythons]) for each in releases}
    return Releases(
        spec,
        oldest.version.runtime,
        usable=tuple(in_order(version for version, obstacle in obstacles.items() if not obstacle)),
        installed=frozenset(each.version.text for each in releases if not each.download),
        blocked={version: obstacle for version, obstacle in obstacles.items() if obstacle},
        notes=tuple(notes),
    )


def nearest_good(releases: Releases, own: str, test: Callable[[InstallableSpec], Result]) -> InstallableSpec | None:
    """Return the spec on the first good release after `own`, which is bad, or else on the last good one before it."""
    versions, start, installed = releases.around(own)

    def test_at(position: int) -> Result:
        return test(releases.spec.at_release(versions[position]))

    for outward in reversed(ways_from(start, len(versions))):
        _, _, good = boundary(outward, search_outward(outward, {start: "bad"}, test_at, installed))
        if good is not None:
            return releases.spec.at_release(versions[good])
    return None


def in_order(versions: Iterable[str]) -> list[str]:
    """A development build, such as 1.33.0.dev1, comes before its release."""
    return sorted(versions, key=lambda each: ([*map(int, re.findall(r"\d+", each)[:3])], -len(each)))


def _supported(spec: InstallableSpec, versions: Iterable[str]) -> Iterator[Release]:
    for version in versions:
        with contextlib.suppress(BackendUnavailableError):
            yield spec.release(version)
