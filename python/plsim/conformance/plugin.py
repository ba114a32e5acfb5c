"""The pytest plugin through which `plsim conformance` runs one file, on pytest-xdist's workers."""

from __future__ import annotations

import dataclasses
import faulthandler
import fnmatch
import hashlib
import json
import os
import sys
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from plsim.conformance import isolation, results
from plsim.conformance.job import JOB_VARIABLE, Job
from plsim.conformance.notebooks import Notebook
from plsim.pytest_plugin.summary import launches_in

# Every function that XLA has compiled keeps memory maps, of which a process may have only so many.
_TESTS_BETWEEN_CLEARINGS = 25
_MAX_MESSAGE = 4000


def _name_of(node_id: str) -> str:
    return node_id.partition("::")[2]


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    from plsim._jax import checkouts

    job = _job()
    # Last, so that a checkout of JAX does not hide the installed one.
    sys.path += [job.checkout, str(Path(job.checkout, job.file).parent)]
    isolation.isolate(job.skip_init, job.mock)
    checkouts.prepare_jaxs_own_tests(Path(job.checkout))


def _job() -> Job:
    return Job(**json.loads(Path(os.environ[JOB_VARIABLE]).read_bytes()))


def _fits(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register((Worker if hasattr(config, "workerinput") else Recorder)(_job()))


class Worker:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._tests_run = 0

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Notebook | None:
        return Notebook.from_parent(parent, path=file_path) if self._job.is_notebook else None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[Any]) -> None:
        job = self._job
        by_name = {_name_of(item.nodeid): item for item in items}
        names = [
            name for name in by_name if _fits(name, job.select) and not _fits(name, job.deselect)
        ]
        for node in {node for item in items for node in item.listchain()}:
            marks = node.own_markers
            marks[:] = [mark for mark in marks if mark.kwargs.get("reason") not in job.unskip]
        if not job.is_notebook:  # so that the first so many are a fair sample
            names.sort(key=lambda name: hashlib.sha256(name.encode()).digest())
        if not session.testsfailed:
            results.append(Path(job.results), job.selection(names))
        done = set(job.done)
        items[:] = [by_name[name] for name in names[: job.sample] if name not in done]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        import jax

        self._tests_run += 1
        if self._tests_run % _TESTS_BETWEEN_CLEARINGS == 0:
            jax.clear_caches()
        # Only ending the process stops XLA's compiler. pytest-xdist then starts another worker.
        faulthandler.dump_traceback_later(self._job.timeout, exit=True, file=sys.__stderr__ or 2)
        try:
            return (yield)
        finally:
            faulthandler.cancel_dump_traceback_later()


def _message_of(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2]
    crash = getattr(report.longrepr, "reprcrash", None)
    return crash.message[:_MAX_MESSAGE] if crash else report.longreprtext[-_MAX_MESSAGE:]


class Recorder:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._running: dict[str, tuple[float, results.Result]] = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.passed:
            return
        job, test = self._job, results.COLLECTION
        results.append(Path(job.results), job.result(test, report.outcome, _message_of(report)))
        results.append(Path(job.results), job.selection([test]))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._running[nodeid] = time.monotonic(), self._job.result(_name_of(nodeid), "passed")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.nodeid not in self._running:  # its worker ended between two tests
            return
        start, result = self._running.pop(report.nodeid)
        seconds = time.monotonic() - start
        changes: dict[str, Any] = {"launches": result.launches + launches_in(report)}
        worker_ended = report.when not in ("setup", "call", "teardown")
        if worker_ended:
            ending = "timeout" if seconds > 0.99 * self._job.timeout else "crashed"
            changes |= {"outcome": ending, "message": f"{ending} after {seconds:.0f} s"}
        elif not report.passed and not result.is_failure:
            changes |= {"outcome": report.outcome, "message": _message_of(report)}
        result = dataclasses.replace(result, seconds=round(seconds, 2), **changes)
        if worker_ended or report.when == "teardown":
            results.append(Path(self._job.results), result)
        else:
            self._running[report.nodeid] = start, result
