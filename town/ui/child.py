"""The process behind one action: the `town` command itself, on a leash.

It reports stages on stderr, each line after `STAGES_MARK`. When its stdin closes, because the screen
cancelled or died, it stops as it would on Ctrl-C.
"""

import os
import signal
import sys
import threading

STAGES_MARK = b"\x1e"


def _report(stages: object) -> None:
    import msgspec

    sys.stderr.buffer.write(STAGES_MARK + msgspec.json.encode(stages) + b"\n")
    sys.stderr.buffer.flush()


def _stop_when_closed(leash: int) -> None:
    os.read(leash, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


if __name__ == "__main__":
    from town.cli import main

    threading.Thread(target=_stop_when_closed, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    main(sys.argv[1:], _report)
