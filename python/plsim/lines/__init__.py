"""What each line of a kernel has done: counters, and coverage."""

from plsim.lines.counters import LineCounters, by_line

__all__ = ["LineCounters", "by_line"]
