"""Collects the code cells of a notebook as tests, which share their variables."""

from __future__ import annotations

import json
import re
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import pytest


class Cell(pytest.Item):
    def __init__(self, *, source: str, variables: dict[str, Any], **node: Any) -> None:
        super().__init__(**node)
        # Magics and shell commands are IPython's, not Python's.
        self._source = re.sub(r"(?m)^( *)(%[%\w]|!\w)", r"\1pass  # \2", source)
        self._variables = variables

    def runtest(self) -> None:
        # Findings quote their lines from a file.
        folder = tempfile.TemporaryDirectory()
        self.addfinalizer(folder.cleanup)
        path = Path(folder.name, f"{self.name}.py")
        path.write_text(self._source, "utf-8")
        measure = timeit.Timer.timeit
        # A tutorial's benchmark would repeat one launch a hundred times.
        with mock.patch.object(timeit.Timer, "timeit", lambda timer, number=1: measure(timer, 1)):
            exec(compile(self._source, path, "exec", dont_inherit=True), self._variables)


class Notebook(pytest.File):
    def collect(self) -> Iterator[Cell]:
        cells = json.loads(self.path.read_bytes())["cells"]
        sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
        if not sources:  # a tutorial whose code is all quoted
            text = "\n".join("".join(cell["source"]) for cell in cells)
            sources = re.findall(r"(?ms)^```python\n(.*?)^```", text)
        variables = {"__name__": "__main__"}
        for number, source in enumerate(sources, 1):
            yield Cell.from_parent(self, name=f"cell-{number}", source=source, variables=variables)
