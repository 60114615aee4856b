"""The `tenon-run` command of an installed package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    """Replaces this process by the program that the package carries."""
    # Python ignores these, and so would the program.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    program = Path(__file__).parent / "bin" / "tenon-run"
    os.execv(program, ["tenon-run", *sys.argv[1:]])
