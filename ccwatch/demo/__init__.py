"""Sample history for `ccwatch demo`, written as transcripts so that the real ingest reads it."""

import os
import shutil
import tempfile
from datetime import datetime
from pathlib import Path

from platformdirs import user_cache_path

from ccwatch.config import ADVICE_GIVEN, Home
from ccwatch.demo.sample_data import write_history

_CONFIG = 'machine = "laptop"\n\n[accounts]\npersonal = "../claude"\n'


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
            write_history(sample / "claude" / "projects", now)
            home = Home(sample / "ccwatch")
            home.create()
            home.config.write_text(_CONFIG, encoding="utf-8")
            (home.path / ADVICE_GIVEN).touch()
            try:
                os.rename(sample, folder)
            except OSError:
                if not folder.exists():  # otherwise another process created it first
                    raise
    return {"CLAUDE_CONFIG_DIR": str(folder / "claude"), "CCWATCH_HOME": str(folder / "ccwatch")}
