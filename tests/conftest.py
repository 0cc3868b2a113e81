import shutil

import pytest
from filelock import FileLock

from benchmarks.logs import make_log, settings_for
from lookalike.core.batches import Part
from lookalike.training.prior import train_prior
from support import QUICK, SMALL, lookalike, options

LONGEST = ("test_an_operators_day", "test_the_cases_on_a_real_ray", "test_the_cases_on_a_real_database")


@pytest.fixture(scope="session")
def finished(tmp_path_factory, worker_id):
    """A small simulated workspace after one run. Tests only read it, so pytest's processes share it."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent
    folder = shared / "my workspace"
    with FileLock(shared / "finished.lock"):
        if not (folder / "outputs/report.html").exists():
            lookalike("init", folder, *options(*SMALL, *QUICK), cwd=shared)
            lookalike("run", cwd=folder)
    return folder


@pytest.fixture
def workspace(finished, tmp_path):
    """A copy to change."""
    return shutil.copytree(finished, tmp_path / "copy", symlinks=True)


@pytest.fixture(scope="session")
def settings():
    return settings_for("simulated", *SMALL)


@pytest.fixture(scope="session")
def log(settings):
    return make_log(settings)


@pytest.fixture(scope="session")
def prior(log, settings):
    return train_prior(log.events, log.rows(Part.OFFLINE), log.rows(Part.VALIDATION), settings.prior)[0]


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Starts each of `make test`'s processes with a long test. At the end, one would leave the other core idle."""
    longest = [item for item in items if item.name.startswith(LONGEST)]
    share = len(items) // len(LONGEST)
    items[:] = [item for item in items if item not in longest]
    for number, item in enumerate(longest):
        items.insert(number * share, item)
