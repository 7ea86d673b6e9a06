"""Reads single key presses from the terminal."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def key_presses() -> Iterator[Callable[[float], str]]:
    """Yield a function that waits up to some seconds for a key, and returns it or an empty string."""

    def sleep(seconds: float) -> str:
        time.sleep(seconds)
        return ""

    if not sys.stdin.isatty():
        yield sleep
    elif sys.platform == "win32":
        import msvcrt

        def poll(seconds: float) -> str:
            deadline = time.monotonic() + seconds
            while not msvcrt.kbhit() and time.monotonic() < deadline:
                time.sleep(0.05)
            return msvcrt.getwch() if msvcrt.kbhit() else ""

        yield poll
    else:
        import select
        import termios
        import tty

        def read(seconds: float) -> str:
            if not select.select([sys.stdin], [], [], seconds)[0]:
                return ""
            return os.read(sys.stdin.fileno(), 1).decode("latin-1") or sleep(seconds)

        before = termios.tcgetattr(sys.stdin)
        try:
            tty.setcbreak(sys.stdin)
            yield read
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
