"""Sample history for `ccwatch demo`, written as transcripts so that the real ingest reads it."""

import json
import os
import shutil
import tempfile
from datetime import datetime
from pathlib import Path

from platformdirs import user_cache_path

from ccwatch.config import ADVICE_GIVEN, Home
from ccwatch.demo.sample_data import write_history

_CONFIG = """\
machine = "laptop"
user = "dev"
plan_usd = 100

[accounts]
personal = "../claude"

[budget]
daily = 15
weekly = 60
monthly = 200
"""


def prepare(now: datetime) -> dict[str, str]:
    """Create today's sample if it is missing. Return the environment variables to use it."""
    cache = user_cache_path("ccwatch")
    folder = cache / f"demo-{now:%Y-%m-%d}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        for old in cache.glob("demo-*"):
            if old != folder:
                shutil.rmtree(old, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            sample = Path(scratch, "sample")
            _write_sample(sample, folder, now)
            try:
                os.rename(sample, folder)
            except OSError:
                if not folder.exists():  # otherwise another process created it first
                    raise
    return {"CLAUDE_CONFIG_DIR": str(folder / "claude"), "CCWATCH_HOME": str(folder / "ccwatch")}


def _write_sample(folder: Path, final_folder: Path, now: datetime) -> None:
    """Write the transcripts, the config, and the limit readings that a status line would leave."""
    allowance = write_history(folder / "claude" / "projects", now)
    home = Home(folder / "ccwatch")
    home.create()
    home.config.write_text(_CONFIG, encoding="utf-8")
    (home.path / ADVICE_GIVEN).touch()
    home.spool.mkdir(exist_ok=True)
    # A reading names a transcript only to say which account it belongs to.
    transcript = final_folder / min(folder.glob("claude/*/*/*.jsonl")).relative_to(folder)
    for number, (at, limits) in enumerate(allowance.readings()):
        payload = json.dumps({"transcript_path": str(transcript), "rate_limits": limits})
        event = home.spool / str(number)
        event.write_text(f"StatusLine \n{payload}", encoding="utf-8")
        os.utime(event, (at.timestamp(), at.timestamp()))
