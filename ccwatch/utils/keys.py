"""Reads single key presses from the terminal."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def key_presses() -> Iterator[Callable[[float], str]]:
    """Yield a function that waits up to some seconds for a key, and returns it or an empty string."""
    import select
    import termios
    import tty

    def sleep(seconds: float) -> str:
        time.sleep(seconds)
        return ""

    def read(seconds: float) -> str:
        is_ready = select.select([sys.stdin], [], [], seconds)[0]
        return (
            os.read(sys.stdin.fileno(), 1).decode("latin-1") or sleep(seconds) if is_ready else ""
        )

    if not sys.stdin.isatty():
        yield sleep
        return
    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        yield read
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
