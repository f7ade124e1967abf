"""The `simak` command. It is outside the package, so that starting it does not import NumPy."""

import os
import signal
import sys


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "simak", "bin", "simak"), ["simak", *sys.argv[1:]])
