"""What differs between operating systems. posix.py and windows.py define the same names."""

import sys

if sys.platform == "win32":
    from ccwatch.utils.system.windows import *  # noqa: F403
else:
    from ccwatch.utils.system.posix import *  # noqa: F403
