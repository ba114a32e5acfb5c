"""The order of the folders of sim/, and the paths that released versions had."""

import importlib
import re
from pathlib import Path

import pytest

import plsim

ROOT = Path(__file__).parents[2]
RELEASED = {
    "backends": "backend_named",
    "cli": "main",
    "commands.judging": "Report",
    "commands.subject": "traced",
    "comparing": "differential",
    "errors": "KernelError",
    "files": "write_file",
    "flags": "add_flags",
    "progress": "shown",
    "pytest_golden": "GoldenFixture",
    "pytest_plugin": "pytest_addoption",
    "results": "distinct",
    "simulation": "simulate",
    "terminal": "summary",
    "version": "VERSION",
    "warn_rules": "parse_rules",
}


def test_each_folder_of_sim_includes_only_those_before_it_in_the_architecture():
    table = (ROOT / "docs/architecture.md").read_text().partition("| in `sim/` |")[2]
    order = ["", *re.findall(r"^\| `(\w+)(?:/|\.h)`", table.partition("\n\n")[0], re.MULTILINE)]

    def rank(path):
        name = path.partition("/")[0].partition(".")[0]
        return order.index(name if "/" in path or name in order else "")

    upward = [
        f"{path.name} includes {included}"
        for path in (ROOT / "sim").rglob("*.*")
        for included in re.findall(r'#include "sim/(.*)"', path.read_text())
        if rank(included) > rank(path.relative_to(ROOT / "sim").as_posix())
    ]
    assert upward == []


@pytest.mark.parametrize("path", RELEASED)
def test_a_released_module_is_where_it_was(path):
    module = importlib.import_module(f"plsim.{path}")
    assert hasattr(module, RELEASED[path])
    assert "." in path or getattr(plsim, path) is module


def test_the_api_reference_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text()
    names = [*plsim.__all__, *plsim.golden.__all__, *vars(plsim.Simulation)]
    assert [x for x in names if x[0] != "_" and not re.search(rf"[`.]{x}\b", page)] == []
