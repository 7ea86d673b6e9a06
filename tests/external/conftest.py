"""These tests need what .ci/run supplies: data and programs from outside the repository."""

import os
from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.external)


@pytest.fixture(scope="session")
def tools():
    """The folder that .ci/run installs programs into."""
    return Path(os.environ["CCWATCH_TEST_TOOLS"])
