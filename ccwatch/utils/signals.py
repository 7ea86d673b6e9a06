"""Tells an event loop when the process is asked to stop."""

import asyncio
import signal
from collections.abc import Callable

from ccwatch.utils import system


def on_stop(callback: Callable[[], object]) -> None:
    """Have the running loop call `callback` on Ctrl-C or another signal to stop."""
    loop = asyncio.get_running_loop()
    for name in system.STOP_SIGNALS:
        number = signal.Signals[name]
        if signal.getsignal(number) == signal.SIG_IGN and name == "SIGHUP":
            continue  # started with nohup
        if system.IS_WINDOWS:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback))
        else:
            loop.add_signal_handler(number, callback)
