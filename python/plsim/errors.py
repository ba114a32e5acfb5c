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


class Unsupported(Exception):
    """plsim cannot simulate a kernel. This says nothing about whether the kernel is right."""


class InternalError(RuntimeError):
    """plsim has a bug. This says nothing about whether the kernel is right."""


class KernelWarning(UserWarning):
    """A finding that does not stop the simulation."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding
