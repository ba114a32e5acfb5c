"""The part of `plsim diff` that goes down to the op where two runs part."""

from __future__ import annotations

import argparse
import collections
import dataclasses
import linecache
import re
import sys
from pathlib import Path
from typing import Any

from plsim import _core, golden
from plsim.commands import ExitCode, comparisons, flags, terminal, traced_run
from plsim.commands.script import Script
from plsim.errors import Unsupported
from plsim.simulation import Simulation, simulate
from plsim.trace import TracedLaunch
from plsim.trace.divergence import Divergence
from plsim.trace.launches import Link


@dataclasses.dataclass(frozen=True)
class Side:
    name: str
    script: Script
    settings: dict[str, Any]


def changed_setting(against: str) -> dict[str, Any] | None:
    """What `--against seed=N` or `--against CHIP` changes; nothing for a backend."""
    if match := re.fullmatch(r"(?i)\s*seed\s*[=:]\s*(\d+)\s*", against):
        return {"seed": int(match[1])}
    try:
        return {"chip": _core.chip_named(against).name}
    except ValueError:
        return None


def settings_of(args: argparse.Namespace) -> dict[str, Any]:
    if args.chip is None:
        raise ValueError("diff needs --chip to run a script")
    if args.json or (args.rtol, args.atol, args.ulp) != (None, None, None):
        raise ValueError(
            "scripts are compared bit for bit, with no --json; `plsim record` them first"
        )
    return {"chip": args.chip, **flags.given_settings(args)}


def _show(lines: list[str]) -> None:
    print(_core.printable("\n".join(lines)), flush=True)


def _by_devices(launches: list[TracedLaunch]) -> dict[object, TracedLaunch]:
    """Devices that do not communicate launch in any order."""
    seen: collections.Counter[object] = collections.Counter()
    keyed: dict[object, TracedLaunch] = {}
    for launch in launches:
        devices = tuple(launch.record["devices"])
        seen[devices] += 1
        keyed[seen[devices], devices] = launch
    return keyed


def _is_users(name: str) -> bool:
    top = name.partition(".")[0]
    module = sys.modules.get(top)
    places = [getattr(module, "__file__", None) or "", *getattr(module, "__path__", ())]
    is_installed = re.search(r"[/\\](site|dist)-packages[/\\]", " ".join(places))
    is_native = not (getattr(sys.modules[name], "__file__", None) or ".py").endswith(".py")
    is_kept = top in (*sys.stdlib_module_names, "jax", "jaxlib", "plsim")
    return any(places) and not (is_installed or is_native or is_kept)


def _run(side: Side, block: Simulation) -> int:
    """Forgets the user's modules: the other script may have others of the same names."""
    known, path = set(sys.modules), list(sys.path)
    code = comparisons.run_script(side.script, block)
    for name in list(filter(_is_users, set(sys.modules) - known)):
        del sys.modules[name]
    sys.path[:] = path
    return code


def compare_scripts(first: Side, second: Side, devices: int | None) -> int:
    flags.use_cpu_devices(devices)
    blocks = [simulate(**side.settings, trace=True) for side in (first, second)]
    codes = [_run(first, blocks[0]), _run(second, blocks[1])]
    tracings = [block.tracing() for block in blocks]
    ours, theirs = (_by_devices(tracing.launches) for tracing in tracings)
    for key in (key for key in ours if key in theirs):
        try:
            found = Divergence.of(ours[key], theirs[key])
        except (ValueError, Unsupported) as error:
            terminal.show_line(f"launch {ours[key].number}, `{ours[key].name}`: {error}")
            return ExitCode.BUG if isinstance(error, ValueError) else ExitCode.UNSUPPORTED
        if found:
            lines = found.lines([first.name, second.name], lambda _, side: side.source.start.text)
            _show([f"Launch {ours[key].number}: `{ours[key].name}`", *lines])
            terminal.show_line("the runs differ")
            return ExitCode.BUG
    if ours.keys() != theirs.keys() and any(codes):
        terminal.show_line(
            f"{(first if codes[0] else second).name} failed before the runs differed"
        )
        return max(codes)
    if ours.keys() != theirs.keys():
        terminal.show_line(f"the runs differ: they have {len(ours)} and {len(theirs)} launches")
        return ExitCode.BUG
    if not ours or any(tracing.total > len(tracing.launches) for tracing in tracings):
        terminal.show_line("not all launches could be kept" if ours else "nothing was compared")
        return max(codes) or ExitCode.BAD_INPUT
    launches = terminal.counted(len(ours), "launch", "launches")
    terminal.show_line(f"the outputs of {launches} have the same bits", is_good=not any(codes))
    return max(codes)


def explain_files(expected: Path, actual: Path) -> None:
    """Both run again, so this shows nothing if only their recorded outputs differ."""
    files, launches = [golden.load(expected), golden.load(actual)], []
    flags.use_cpu_devices(None)
    for file in files:
        block = simulate(file.chip, **file.simulate_settings(), trace=True)
        if traced_run.rerun(file, block) != ExitCode.CLEAN:
            return
        launches += block.tracing().launches

    def quote(index: int, side: Link) -> str:
        linecache.cache.pop(side.source.file, None)
        traced_run.use_recorded_source(files[index], launches[index])
        return side.source.start.text

    try:
        found = Divergence.of(*launches) if len(launches) == len(files) else None
    except (ValueError, Unsupported):  # the verdict stands without it
        return
    if found:
        _show(list(found.lines([str(expected), str(actual)], quote)))
