"""Fixtures for the whole suite."""

import os

import pytest
from support import PYTHON_VERSIONS, require_python


@pytest.fixture(scope="session", autouse=True)
def temporary_cache(tmp_path_factory):
    """Keeps the suite out of the user's symbol cache. Parallel workers share one."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"))
        yield


@pytest.fixture(scope="session", params=PYTHON_VERSIONS)
def python(request):
    """Runs a test once for each supported CPython, and gives that interpreter's path."""
    return require_python(request.param)
