"""The ways in which a simulation ends badly, apart from JAX's own errors and ValueError."""

from __future__ import annotations

from collections.abc import Sequence

from plsim.results import Finding


class KernelError(Exception):
    """A kernel has a bug."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(findings)
        self.findings = list(findings)

    def __str__(self) -> str:
        return "\n".join(finding.text for finding in self.findings)

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the frames of JAX and plsim."""
        return f"{type(self).__name__}: {self}".splitlines()


class Unsupported(Exception):
    """plsim cannot simulate a kernel. This says nothing about whether the kernel is right."""


class InternalError(RuntimeError):
    """plsim has a bug. This says nothing about whether the kernel is right."""


class KernelWarning(UserWarning):
    """A finding that does not stop the simulation."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding
