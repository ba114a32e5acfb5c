"""Lets a project's kernels be imported without the rest of the project, and with no network."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import socket
import sys
import types
from collections.abc import Sequence
from typing import Any
from unittest import mock


class _MockModule(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, mock.MagicMock(name=f"{self.__name__}.{name}"))


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, skip_init: Sequence[str], mocked: Sequence[str]) -> None:
        self._skip_init = skip_init
        self._mocked = mocked

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if any(f"{name}.".startswith(f"{mocked}.") for mocked in self._mocked):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        spec = None
        if name in self._skip_init and (
            spec := importlib.machinery.PathFinder.find_spec(name, path)
        ):
            spec.loader = self
        return spec

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType | None:
        return None if spec.name in self._skip_init else _MockModule(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        pass


def _refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    is_connection = event == "socket.connect" and arguments[0].family != socket.AF_UNIX
    if is_connection or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        raise OSError("plsim conformance gives tests no network")


def isolate(skip_init: Sequence[str], mocked: Sequence[str]) -> None:
    """For the rest of the process. Some projects ask a cloud host about the machine on import."""
    sys.meta_path.insert(0, _Importer(skip_init, mocked))
    sys.addaudithook(_refuse_network)
