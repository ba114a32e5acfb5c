"""Folders of golden files: filling one, and pairing its files with other launches."""

from __future__ import annotations

import operator
import re
import zlib
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import NamedTuple

from plsim import _core
from plsim.golden.file import Golden, load, producer_of
from plsim.golden.verdicts import Rules, Verdict, compare, unpaired


def files_by_name(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    return {str(path.relative_to(folder)): path for path in _core.golden_files_in(folder)}


class _Traits(NamedTuple):
    """What can tell a launch from others of a similar name."""

    name: str
    types: Hashable = None  # this and the next are of the inputs
    bits: Hashable = None

    @classmethod
    def of(cls, name: str, file: Golden | Path) -> _Traits:
        try:
            inputs = (file if isinstance(file, Golden) else load(file)).inputs
        except ValueError:  # the comparison says what is wrong with the file
            return cls(name)
        types = tuple((array.dtype, array.shape) for array in inputs)
        return cls(name, types, tuple(zlib.crc32(array.tobytes()) for array in inputs))


def _pair_by_traits(expected: list[_Traits], actual: list[_Traits]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for traits in (("name", "types", "bits"), ("types", "bits"), ("name",), ("types",)):
        key, taken = operator.attrgetter(*traits), set(pairs.values())
        spare: dict[object, list[str]] = {}
        for launch in reversed(actual):
            if launch.name not in taken:
                spare.setdefault(key(launch), []).append(launch.name)
        for launch in expected:
            if launch.name not in pairs and spare.get(key(launch)):
                pairs[launch.name] = spare[key(launch)].pop()
    return pairs


def paired_names(
    expected: Mapping[str, Path], actual: Mapping[str, Golden | Path]
) -> dict[str, str]:
    """The name in `actual` for each in `expected` that has one.

    Kernels put their block sizes into their names, so launches whose names differ only in numbers
    pair up by their inputs.
    """
    families: dict[object, list[str]] = {}
    for name in sorted({*expected, *actual}, key=lambda name: (len(name), name)):
        path = PurePath(name)
        # Only its start, since where a long name is cut depends on its numbers.
        family = re.sub("[0-9]+", "0", path.name)[:40]
        families.setdefault((path.parent, family), []).append(name)
    pairs: dict[str, str] = {}
    for names in families.values():
        if len({name.rpartition("-")[0] for name in names}) == 1:  # the launches of one kernel
            pairs |= {name: name for name in names if name in expected and name in actual}
            continue
        sides = (
            [_Traits.of(x, side[x]) for x in names if x in side] for side in (expected, actual)
        )
        pairs |= _pair_by_traits(*sides)
    return pairs


def compare_all(
    expected: Mapping[str, Path], actual: Mapping[str, Golden | Path], rules: Rules
) -> Iterator[Verdict]:
    """A launch that only one side has is a difference."""
    pairs = paired_names(expected, actual)
    for name, path in expected.items():
        if name in pairs:
            yield compare(path, actual[pairs[name]], rules)
        else:
            yield unpaired(path, "the other side has no such launch")
    paired = set(pairs.values())
    for name, extra in actual.items():
        if name not in paired:
            path = extra if isinstance(extra, Path) else Path(name)
            yield unpaired(path, "no golden file was recorded for this launch")


def why_precious(path: Path) -> str | None:
    """Why a new launch must not take the place of this file."""
    if not path.exists():
        return None
    try:
        producer = producer_of(path)
    except ValueError as error:
        return str(error)
    return f"{path}: it was recorded on hardware" if producer == "hardware" else None


def save_all(folder: Path, goldens: Mapping[str, Golden]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, golden in goldens.items():
        golden.save(folder / name)
