"""Sends an alert to the user's command, or to the desktop. Its text is never part of a script."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress

from ccwatch.config import Alerts, Home
from ccwatch.ingest import failures
from ccwatch.render.cells import escape_control
from ccwatch.service.alerts.alert import Alert
from ccwatch.utils import system

#: The kind of failure that is recorded while the last alert could not be sent.
FAILED = "alert-failed"

_APPLESCRIPT = 'on run argv\ndisplay notification (item 1 of argv) with title "ccwatch"\nend run'
# Windows shows a toast only for a registered application, so this uses PowerShell's own id.
_POWERSHELL = (
    "$ErrorActionPreference = 'Stop'; "
    "$text = [Console]::In.ReadToEnd() | ConvertFrom-Json; "
    "$manager = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, "
    "ContentType = WindowsRuntime]; "
    "$xml = $manager::GetTemplateContent('ToastText02'); "
    "$lines = $xml.GetElementsByTagName('text'); "
    "$lines.Item(0).InnerText = 'ccwatch'; "
    "$lines.Item(1).InnerText = $text.message; "
    "$manager::CreateToastNotifier("
    r"'{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe'"
    ").Show([Windows.UI.Notifications.ToastNotification]::new($xml))"
)
# A service under WSL has no Windows folders on its PATH.
_POWERSHELL_FOLDER = "/mnt/c/Windows/System32/WindowsPowerShell/v1.0"
# notify-send expands backslash escapes, and the desktop reads the result as markup.
_NOTIFY_SEND_ESCAPES = str.maketrans({"\\": "\\\\", "&": "&amp;", "<": "&lt;", ">": "&gt;"})


def send(home: Home, settings: Alerts, alert: Alert, *, show_output: bool = False) -> str | None:
    """Send an alert and wait for the result. Return why it failed, which `status` shows too.

    The command's output is not recorded, since it may quote the alert or a secret.
    """
    arguments: str | list[str]
    if settings.command:
        name, arguments = "the alert command", settings.command
        data = alert.to_json()
    else:
        arguments, data = _desktop_command(escape_control(alert.message))
        name = os.path.basename(arguments[0])
    problem = _run(home, arguments, f"{data}\n", settings.timeout_seconds, show_output)
    if problem is None:
        failures.clear(home, FAILED)
        return None
    failures.record(home, FAILED, f"{name} {problem}")
    return f"{name} {problem}"


def _desktop_command(text: str) -> tuple[list[str], str]:
    """Return the arguments and the input of the program that shows a notification here."""
    if sys.platform == "darwin":
        return ["osascript", "-e", _APPLESCRIPT, "--", text], ""
    path = os.pathsep.join([*os.get_exec_path(), _POWERSHELL_FOLDER])
    if powershell := shutil.which("powershell.exe", path=path):
        options = ["-NoProfile", "-NonInteractive", "-Command", _POWERSHELL]
        return [powershell, *options], json.dumps({"message": text})
    return ["notify-send", "--", "ccwatch", text.translate(_NOTIFY_SEND_ESCAPES)], ""


def _run(
    home: Home, arguments: str | list[str], data: str, timeout: float, show_output: bool
) -> str | None:
    output = None if show_output else subprocess.DEVNULL
    try:
        process = subprocess.Popen(
            arguments,
            shell=isinstance(arguments, str),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=home.path,
            start_new_session=True,  # so that a timeout also ends whatever it started
        )
    except FileNotFoundError:
        return "is not installed"
    except (OSError, ValueError) as error:
        return f"could not be started: {error}"
    with process:
        try:
            process.communicate(data.encode(), timeout)
        except subprocess.TimeoutExpired:
            return f"did not finish within {timeout:g} s"
        finally:
            if process.returncode is None:
                with suppress(OSError):
                    system.kill_tree(process.pid)
    return f"exited with code {process.returncode}" if process.returncode else None
