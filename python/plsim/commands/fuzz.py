"""`plsim fuzz`."""

from __future__ import annotations

import argparse
import shlex
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from rich import progress
from rich.console import Console

from plsim.commands import ExitCode, comparisons, flags, record, terminal
from plsim.files import write_file

if TYPE_CHECKING:
    from plsim.fuzzing import Disagreement, Tally

_LINES_IN_A_LOG = 10


def declare(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    fuzz = commands.add_parser(
        "fuzz",
        help="hold plsim against another opinion on generated kernels",
        epilog="exit codes: 0 all agree, 1 a disagreement, 2 bad input, 3 none could be compared",
        allow_abbrev=False,
    )
    fuzz.add_argument("--chip", required=True, help="such as tpu-v5e or h100")
    fuzz.add_argument("--against", default="numpy", help="numpy (default), interpreter, tpu or gpu")
    fuzz.add_argument("--count", type=int, default=200, metavar="N", help="kernels (default 200)")
    fuzz.add_argument("--seed", type=int, default=0, metavar="N", help="picks them (default 0)")
    fuzz.add_argument("--schedules", type=int, default=1, metavar="N", help="for each (default 1)")
    fuzz.add_argument("--devices", type=flags._devices, metavar="N", help="simulated (default 4)")
    fuzz.add_argument(
        "--out", type=Path, default=Path(), metavar="DIR", help="for the file that disagrees"
    )
    fuzz.set_defaults(main=main)


def _run_showing_progress(args: argparse.Namespace) -> Tally:
    from plsim.fuzzing import campaign

    console = Console(stderr=True)
    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    logged = {0}
    with progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("fuzzing", total=args.count)

        def show(tally: Tally) -> None:
            done = tally.agreed + tally.skipped
            doing = "shrinking" if tally.is_shrinking else "fuzzing"
            bar.update(task, completed=done, description=doing)
            if bar.disable and (share := done * _LINES_IN_A_LOG // args.count) not in logged:
                logged.add(share)
                terminal.show_line(f"{done} of {args.count} kernels", is_good=True)

        options = {name: getattr(args, name) for name in ("count", "seed", "against", "schedules")}
        return campaign(args.chip, **options, progress=show)


def _keep(found: Disagreement, args: argparse.Namespace) -> None:
    from plsim.golden.backends import is_hardware

    numbered = (args.out / f"disagreement_{number}.py" for number in range(1_000_000))
    path = next(path for path in numbered if not path.exists())
    write_file(path, found.source.encode())
    words = (
        ["run"] if args.against.strip().lower() == "numpy" else ["diff", "--against", args.against]
    )
    words += ["--chip", args.chip, "--seed", args.seed, "--schedules", args.schedules]
    words += [] if is_hardware(args.against) else ["--devices", found.devices]
    print(found.reason)
    terminal.show_line(
        f"they disagree; to see it again: plsim {shlex.join(map(str, [*words, path]))}"
    )


def main(args: argparse.Namespace) -> int:
    from plsim.golden.backends import is_hardware

    try:
        from hypothesis.configuration import set_hypothesis_home_dir
    except ImportError:
        raise ValueError("fuzzing needs Hypothesis: pip install hypothesis") from None
    comparisons.prepare_devices(
        args.against, args.devices or (None if is_hardware(args.against) else 4)
    )
    record.prepare_folder(args.out)
    from plsim.fuzzing import Disagreement

    with tempfile.TemporaryDirectory() as caches:
        set_hypothesis_home_dir(caches)
        try:
            tally = _run_showing_progress(args)
        except Disagreement as found:
            _keep(found, args)
            return ExitCode.BUG
    for feature, count in sorted(tally.features.items()):
        print(f"{count:8} {feature}")
    line = f"{tally.agreed} kernels agree with {args.against}"
    if tally.skipped:
        line += f", which could not run {tally.skipped} more"
    terminal.show_line(line, is_good=tally.agreed > 0)
    return ExitCode.CLEAN if tally.agreed else ExitCode.UNSUPPORTED
