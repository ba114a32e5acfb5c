"""The debugger's dialogue, with a person or a list of commands."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Iterator

from plsim import _core
from plsim.debug.shell import Shell
from plsim.debug.stops import CommandError
from plsim.trace.launches import Tracing

_PROMPT = "(plsim) "


def _typed() -> Iterator[str]:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  (it gives `input` a history)

    last = ""
    while True:
        try:
            last = input(_PROMPT).strip() or last
            yield last
        except KeyboardInterrupt:
            print()
        except EOFError:
            print()
            return


def converse(tracing: Tracing, commands: Iterable[str] | None = None) -> bool:
    """Reads standard input if there are no `commands`. False if one that was not typed failed."""
    if not tracing.launches:
        raise ValueError("no kernel was launched, so there is nothing to debug")
    is_typed = commands is None and (sys.stdin.isatty() or "ipykernel" in sys.modules)
    has_failed = False
    shell = Shell(tracing)
    print(*map(_core.printable, shell.greeting()), sep="\n")
    if is_typed:
        print("`continue` runs to a finding or a breakpoint, and `help` lists the commands.")
    for raw in commands if commands is not None else _typed() if is_typed else sys.stdin:
        line = raw.lstrip("\N{BYTE ORDER MARK}").strip()
        if not line or line.startswith("#"):
            continue
        if not is_typed:
            print(_PROMPT + line)
        try:
            for text in shell.execute(line):
                print(_core.printable(text), flush=True)
        except CommandError as error:
            print(_core.printable(f"error: {error}"), flush=True)
            has_failed |= not is_typed
        except KeyboardInterrupt:
            if not is_typed:
                raise
            print("interrupted")
        if shell.is_over:
            break
    return not has_failed
