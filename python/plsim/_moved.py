"""Keeps the paths under which released versions had their modules."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import sys
import types

NEW_PATHS = {
    "plsim.backends": "plsim.golden.backends",
    "plsim.cli": "plsim.commands.cli",
    "plsim.commands.judging": "plsim.commands.comparisons",
    "plsim.commands.subject": "plsim.commands.traced_run",
    "plsim.comparing": "plsim.golden.differential",
    "plsim.flags": "plsim.commands.flags",
    "plsim.progress": "plsim.simulation.progress",
    "plsim.pytest_golden": "plsim.pytest_plugin.golden_fixture",
    "plsim.terminal": "plsim.commands.terminal",
    "plsim.warn_rules": "plsim.simulation.warn_rules",
}


class _Forwarder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self) if name in NEW_PATHS else None

    def exec_module(self, module: types.ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(NEW_PATHS[module.__name__])


sys.meta_path.append(_Forwarder())
