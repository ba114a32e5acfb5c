"""`%plsim CHIP`, which simulates the kernels of every later cell."""

from __future__ import annotations

import argparse
import shlex
import warnings
from typing import Any, NoReturn

from plsim.commands import flags
from plsim.errors import InternalError, KernelError, KernelWarning, Unsupported
from plsim.results import distinct
from plsim.simulation import Simulation, simulate

_FAILURES = (KernelError, Unsupported, InternalError, ValueError)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}\n{self.format_usage()}")


def _parser() -> _Parser:
    parser = _Parser(prog="%plsim", allow_abbrev=False, add_help=False)
    parser.add_argument("chip", nargs="*", metavar="CHIP|off")
    parser.add_argument("--trace", action="store_true")
    parser.add_argument("--counters", action="store_true")
    flags.add_flags(parser.add_argument, "--")
    return parser


class Notebook:
    """Each cell gets a block. A bug is raised by the call that launches the kernel."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._settings: dict[str, Any] | None = None
        self._block: Simulation | None = None
        self._last: Simulation | None = None  # that has launched a kernel
        self._checked = 0
        self._raised: set[str] = set()

    def plsim(self, line: str) -> Simulation | None:
        """%plsim CHIP [flags of plsim run] simulates all later cells, and %plsim off ends that.

        Alone, it gives the simulation of the last cell that launched a kernel.
        """
        if not line.strip():
            return self._block if self._block and self._block.launches else self._last
        if line.strip() in ("-h", "--help"):
            print(_parser().format_help())
            return None
        args = _parser().parse_intermixed_args(shlex.split(line, comments=True))
        chip, settings = " ".join(args.chip), None
        if chip.lower() != "off":
            own = {"chip": chip, "trace": args.trace, "counters": args.counters}
            settings = own | flags.given_settings(args)
            simulate(**settings)  # which refuses bad ones now
            try:
                flags.use_cpu_devices(args.plsim_devices)
            except RuntimeError:
                raise ValueError(
                    "--devices works only before JAX computes: restart the kernel"
                ) from None
        self.end_cell()
        self._settings = settings
        self.begin_cell()
        return None

    def begin_cell(self, _: object = None) -> None:
        if self._settings is not None and self._block is None:
            self._block = simulate(**self._settings).__enter__()
            self._block._executions.after_each = self._raise_new_failure
            self._checked, self._raised = 0, set()

    def _raise_new_failure(self) -> None:
        __tracebackhide__ = True
        assert self._block is not None
        self._block._read_records()
        launches = self._block._distinct[self._checked :]
        self._checked += len(launches)
        errors = distinct(error for launch in launches for error in launch.errors)
        failure = self._block._failure(errors) if launches else None
        # A ValueError may be about a replay, which a later launch of the cell can yet fit.
        if failure and (errors or not (self._raised or isinstance(failure, ValueError))):
            self._raised |= {error.message for error in errors} or {str(failure)}
            raise failure

    def end_cell(self, result: Any = None) -> None:
        block, self._block = self._block, None
        if block is None:
            return
        pending = getattr(result, "error_in_exec", None)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", KernelWarning)
                block.__exit__(pending and type(pending), pending, None)
        except _FAILURES as failure:
            said = {each.message for each in getattr(failure, "findings", ())} or {str(failure)}
            if block.launches and not said <= self._raised:
                self._shell.showtraceback(exception_only=True)
        if block.launches:
            self._last = block


def install(shell: Any) -> None:
    notebook = Notebook(shell)
    shell.register_magic_function(notebook.plsim)
    shell.events.register("pre_run_cell", notebook.begin_cell)
    shell.events.register("post_run_cell", notebook.end_cell)
