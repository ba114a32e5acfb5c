"""The results file: a line of JSON for each test, which is added as the test ends."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path

from plsim.conformance.suite import Run

COLLECTION = "(collection)"  # stands for a test where a file cannot be imported
_START = b'\n{"file": '


@dataclasses.dataclass(frozen=True)
class Result:
    file: str
    chip: str
    devices: int
    test: str
    outcome: str  # passed, skipped, failed, timeout or crashed
    seconds: float = 0
    launches: int = 0
    message: str = ""

    @property
    def is_failure(self) -> bool:
        return self.outcome not in ("passed", "skipped")


@dataclasses.dataclass(frozen=True)
class Selection:
    """The tests of a file that are to run, out of `collected`."""

    file: str
    chip: str
    devices: int
    checkout: str
    jax: str  # its version
    warn: list[str]
    collected: int
    tests: list[str]
    pytest_options: str = ""  # from the environment; they may select tests


_Key = tuple[str, str, int]


def _key(entry: Run | Result | Selection) -> _Key:
    return entry.file, entry.chip, entry.devices


def append(path: Path, entry: Result | Selection) -> None:
    # The line feed comes first, so that a line cut short by a crash spoils no other.
    with path.open("ab", buffering=0) as file:
        file.write(f"\n{json.dumps(dataclasses.asdict(entry))}".encode())


class Results:
    """What the file holds. A later line about a test replaces an earlier one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._bytes_read = 0
        self._selections: dict[_Key, Selection] = {}
        self._results: dict[tuple[_Key, str], Result] = {}
        self.refresh()

    def refresh(self) -> None:
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(self._bytes_read)
            content = file.read()
        if self._bytes_read == 0 and not _START.startswith(content[: len(_START)]):
            raise ValueError(f"{self.path} is not a results file; name another with --results")
        *whole, last = content.split(b"\n")
        self._bytes_read += sum(len(line) + 1 for line in whole)
        for line in (*whole, last):
            try:
                fields = json.loads(line)
            except ValueError:
                continue
            if "tests" in fields:
                selection = Selection(**fields)
                self._selections[_key(selection)] = selection
            else:
                result = Result(**fields)
                self._results[_key(result), result.test] = result

    def selection(self, run: Run) -> Selection | None:
        return self._selections.get(_key(run))

    def chosen(self, run: Run) -> list[str]:
        """The tests of the run's sample, as far as an earlier run has listed them."""
        selection = self.selection(run)
        return selection.tests[: run.sample] if selection else []

    def of(self, run: Run) -> list[Result]:
        found = (self._results.get((_key(run), test)) for test in self.chosen(run))
        return [result for result in found if result]
