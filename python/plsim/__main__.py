import sys

from plsim.commands.cli import main

sys.exit(main())
