"""Runs `plsim` within the tests' process, which saves importing JAX each time."""

import contextlib
import sys

from plsim.commands import cli, flags


def plsim_command(monkeypatch, capsys, *arguments):
    """The exit code, and all that was printed. JAX keeps the eight devices that it has."""
    capsys.readouterr()
    with monkeypatch.context() as patches, contextlib.redirect_stderr(sys.stdout):
        patches.setattr(flags, "use_cpu_devices", lambda count: None)
        patches.setattr(sys, "argv", ["plsim", *map(str, arguments)])
        patches.setattr(sys, "path", list(sys.path))
        patches.setitem(sys.modules, "__main__", sys.modules["__main__"])
        patches.delenv("FORCE_COLOR", raising=False)
        code = cli.main()
    return code, capsys.readouterr().out
