"""One module per subcommand of `plsim`, each with `declare(commands)` and `main(args)`."""

import enum


class ExitCode(enum.IntEnum):
    CLEAN = 0
    BUG = 1
    BAD_INPUT = 2
    UNSUPPORTED = 3
    INTERNAL_ERROR = 4
    INTERRUPTED = 130
