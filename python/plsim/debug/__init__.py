"""`plsim debug`. It works on launches that have already run, so it moves both ways."""

from plsim.debug.console import converse
from plsim.debug.shell import Shell
from plsim.debug.stops import CommandError
from plsim.debug.why import answers

__all__ = ["CommandError", "Shell", "answers", "converse"]
