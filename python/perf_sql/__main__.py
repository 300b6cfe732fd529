"""The command `perf-sql`."""

import signal
import sys

from . import _native


def main() -> None:
    # The command handles Ctrl-C itself, and would also call the handler that it finds.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    _native.run_command(["perf-sql", *sys.argv[1:]])


if __name__ == "__main__":
    main()
