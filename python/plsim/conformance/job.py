"""One file's tests as a pytest process, which outlives their hangs and crashes."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.metadata
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from plsim.conformance.results import Result, Selection

JOB_VARIABLE = "PLSIM_CONFORMANCE_JOB"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    checkout: str
    file: str
    chip: str
    devices: int
    sample: int | None
    done: Sequence[str]  # fixed at the start, since all workers must choose the same tests
    warn: Sequence[str]
    deselect: Sequence[str]
    skip_init: Sequence[str]
    mock: Sequence[str]
    timeout: float
    workers: int
    results: str
    select: Sequence[str] = ("*",)
    unskip: Sequence[str] = ()

    @property
    def is_notebook(self) -> bool:
        return self.file.lower().endswith(".ipynb")

    @property
    def log(self) -> Path:
        return Path(f"{self.results}.log")

    def selection(self, tests: list[str]) -> Selection:
        conditions = self.checkout, importlib.metadata.version("jax"), list(self.warn)
        run, options = (self.file, self.chip, self.devices), os.environ.get("PYTEST_ADDOPTS", "")
        return Selection(*run, *conditions, len(tests), tests, options)

    def result(self, test: str, outcome: str, message: str = "") -> Result:
        return Result(self.file, self.chip, self.devices, test, outcome, message=message)

    def differences_from(self, earlier: Selection) -> Iterator[str]:
        """Why its results say nothing of this job. A further rule cannot make a test fail."""
        now = self.selection([])
        if earlier.checkout != now.checkout:
            yield f"the checkout {earlier.checkout}"
        if earlier.jax != now.jax:
            yield f"JAX {earlier.jax}"
        if earlier.pytest_options != now.pytest_options:
            yield f"PYTEST_ADDOPTS={earlier.pytest_options!r}"
        yield from (f"the rule {rule}" for rule in earlier.warn if rule not in now.warn)

    def _command(self) -> list[str]:
        # pytest's own fault handler would disarm the time limit.
        plugins = ["plsim.conformance.plugin", "no:cacheprovider", "no:faulthandler"]
        return [
            *(sys.executable, "-P", "-X", "faulthandler", "-m", "pytest", "--rootdir=."),
            *(f"-p{plugin}" for plugin in plugins),
            *("--import-mode=importlib", "--capture=no", "--tb=short", "--quiet"),
            # The checkout may have pytest take every warning for an error.
            "-Wdefault" if self.is_notebook else "-Wdefault::plsim.KernelWarning",
            "-Wdefault::pytest.PytestAssertRewriteWarning",  # an editable install gives one
            f"--numprocesses={1 if self.is_notebook else self.workers}",
            *("--maxschedchunk=1", "--max-worker-restart=1000", "--maxfail=0"),
            *(f"--plsim={self.chip}", f"--plsim-devices={self.devices}"),
            *(f"--plsim-warn={rule}" for rule in self.warn),
            os.path.join(self.checkout, self.file),
        ]

    @contextlib.contextmanager
    def running(self) -> Iterator[subprocess.Popen[bytes]]:
        with tempfile.NamedTemporaryFile("w") as description, self.log.open("ab") as log:
            json.dump(dataclasses.asdict(self), description)
            description.flush()
            threads = max(1, (os.cpu_count() or 1) // (1 if self.is_notebook else self.workers))
            environment = {
                "PLSIM_THREADS": str(min(threads, 16)),
                **os.environ,
                JOB_VARIABLE: description.name,
                "PYTHONHASHSEED": "0",  # some tests are named in the order of a set
                "PYTHONDONTWRITEBYTECODE": "1",
            }
            with subprocess.Popen(
                self._command(),
                cwd=self.checkout,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ) as process:
                try:
                    yield process
                finally:
                    # All at once, or the end of a worker would be recorded as its test's crash.
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
