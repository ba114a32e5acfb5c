"""`plsim record`."""

from __future__ import annotations

import argparse
import itertools
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from plsim.commands import ExitCode, comparisons, flags, terminal
from plsim.commands.script import Script

if TYPE_CHECKING:
    from plsim.golden.recording import Recording


def declare(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    record = commands.add_parser(
        "record",
        help="run a script, and write a golden file for each launch",
        usage="plsim record (--chip CHIP | --hardware) --out DIR [options] script.py [ARGS ...]",
        allow_abbrev=False,
    )
    record.add_argument("--chip", help="such as tpu-v5e or h100")
    record.add_argument("--out", metavar="DIR", type=Path, help="the folder for the files")
    backend = record.add_mutually_exclusive_group()
    backend.add_argument("--backend", default="plsim", help="plsim, interpreter, tpu or gpu")
    backend.add_argument(
        "--hardware",
        action="store_const",
        dest="backend",
        const="hardware",
        help="run on this machine's accelerator",
    )
    comparisons.declare_selection(record)
    record.add_argument("--force", action="store_true", help="replace even files from hardware")
    flags.add_flags(record.add_argument, "--")
    Script.declare(record)
    record.set_defaults(main=main)


def prepare_folder(folder: Path) -> None:
    """Fails before the work rather than after it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from None


def save(recording: Recording, folder: Path, *, force: bool, on_hardware: bool) -> None:
    from plsim.golden import folders
    from plsim.golden.file import SUFFIX

    reasons = (folders.why_precious(folder / name) for name in recording.goldens)
    if not force and (reason := next(filter(None, reasons), None)):
        if not on_hardware:
            raise ValueError(f"{reason}; nothing was written, and --force would replace it")
        numbered = (folder / f"again-{number}" for number in itertools.count(1))
        folder = next(path for path in numbered if not path.exists())
        terminal.show_line(f"{reason}; it stays, and --force would replace it")
    folders.save_all(folder, recording.goldens)
    count = len(recording.goldens)
    line = f"wrote {count} golden file{'' if count == 1 else 's'} to {folder}"
    if others := sum(path.name not in recording.goldens for path in folder.glob(f"*{SUFFIX}")):
        line += f", which also holds {others} from earlier"
    terminal.show_line(line, is_good=count > 0)


def main(args: argparse.Namespace) -> int:
    from plsim.golden import backends
    from plsim.golden.recording import Recording

    if args.out is None:  # argparse would call it missing even if it follows the script
        raise ValueError("record needs --out, before the script")
    script, recording = Script.given(args), Recording(args.kernel, args.limit)
    comparisons.prepare_devices(args.backend, args.plsim_devices)
    backend = backends.backend_named(args.backend, args.chip, **flags.given_settings(args))
    prepare_folder(args.out)

    try:
        code = comparisons.run_script(script, backend.running(recording))
    except KeyboardInterrupt:
        code = ExitCode.INTERRUPTED
    on_hardware = isinstance(backend, backends.Hardware)
    if isinstance(backend, backends.Simulator):
        for finding in backend.simulation.findings:
            if finding.severity == "warning":
                terminal.show_finding(finding)
    # What hardware has given so far is kept, since there may be no second try.
    if code != ExitCode.CLEAN and not on_hardware:
        terminal.show_line("the script did not end well, so nothing was written")
        return code
    left_out = comparisons.show_left_out(recording)
    save(recording, args.out, force=args.force, on_hardware=on_hardware)
    return code or left_out or (ExitCode.CLEAN if recording.goldens else ExitCode.BAD_INPUT)
