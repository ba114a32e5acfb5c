"""Ends a pytest run with how much it simulated, so that nothing simulated is never a success."""

from __future__ import annotations

import collections
from collections.abc import Generator
from typing import Any

import pytest

from plsim import version
from plsim.commands.terminal import counted
from plsim.simulation import Simulation

_WHILE_COLLECTING = "plsim_launches_while_collecting"


def launches_in(report: pytest.TestReport) -> int:
    return int(getattr(report, "plsim_launches", 0))


def _launches_so_far() -> int:
    for block in Simulation._open[-1:]:  # which a fixture holds open
        block._collect()
    return Simulation._launches_in_process


class Summary:
    """Counts travel in the reports, so that those of pytest-xdist's workers arrive too."""

    def __init__(self, config: pytest.Config, has_flag: bool) -> None:
        self._config = config
        self._counted = _launches_so_far()
        self._while_collecting = 0
        self._launches: collections.Counter[str] = collections.Counter()
        self._outcomes: dict[str, str] = {}  # of the tests that were to be simulated
        self._skipped_files: set[str] = set()
        # Here it is said once, and not by each worker.
        self._notice = version.take_newer_jax_notice() if has_flag else None

    def _take_count(self) -> int:
        before, self._counted = self._counted, _launches_so_far()
        return self._counted - before

    @property
    def _total(self) -> int:
        return self._while_collecting + self._launches.total()

    @property
    def _fails(self) -> bool:
        options = self._config.option
        return options.plsim_require_launch and self._total == 0 and not options.collectonly

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        result = yield
        self._while_collecting = self._take_count()
        getattr(self._config, "workeroutput", {})[_WHILE_COLLECTING] = self._while_collecting
        return result

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped and self._config.option.plsim:
            self._skipped_files.add(report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        theirs = getattr(node, "workeroutput", {}).get(_WHILE_COLLECTING, 0)
        self._while_collecting = max(self._while_collecting, theirs)  # each collects everything

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        report.plsim_launches = self._take_count()
        report.plsim_is_asked_for = bool(
            self._config.option.plsim or item.get_closest_marker("plsim")
        )
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._launches[report.nodeid] += launches_in(report)
        is_asked_for = getattr(report, "plsim_is_asked_for", False)
        if is_asked_for and self._outcomes.get(report.nodeid, "passed") == "passed":
            self._outcomes[report.nodeid] = report.outcome

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_worker = hasattr(self._config, "workerinput")
        if self._fails and not is_worker and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, object, object]:
        result = yield  # so that this comes after the warnings and the short summary
        options = self._config.option
        if options.collectonly or not (options.plsim or self._outcomes or self._fails):
            return result
        idle = {test: how for test, how in self._outcomes.items() if self._launches[test] == 0}
        if self._notice:
            terminalreporter.line(f"warning: {self._notice}", yellow=True)
        unsimulated = dict.fromkeys(sorted(self._skipped_files), "skipped") | idle
        for test, outcome in unsimulated.items() if options.verbose > 0 else ():
            terminalreporter.line(f"plsim: {outcome} with no launch: {test}")
        colour = "red" if self._total == 0 else "yellow" if unsimulated else "green"
        terminalreporter.line(f"plsim: {self._line(idle)}", **{colour: True})
        return result

    def _line(self, idle: dict[str, str]) -> str:
        chip = self._config.option.plsim
        line = (
            counted(self._total, "launch", "launches") if self._total else "no kernel was launched"
        )
        line += f" on {chip}" if chip else ""
        line += f"; {len(idle)} of {counted(len(self._outcomes), 'test')} launched none"
        if tally := sorted(collections.Counter(idle.values()).items()):
            line += f" ({', '.join(f'{count} {outcome}' for outcome, count in tally)})"
        if self._skipped_files:
            line += f"; {counted(len(self._skipped_files), 'whole file')} skipped"
        return line + ("; --plsim-require-launch fails the run" if self._fails else "")
