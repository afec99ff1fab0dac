import csv
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.depth import THOROUGH, examples

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=examples(60),
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"


def pytest_collection_modifyitems(config, items):
    if not THOROUGH:
        left_out = [item for item in items if item.get_closest_marker("thorough")]
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]
        config.hook.pytest_deselected(items=left_out)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("../shared, which holds other people's raw logs and dumps, is absent")
    return SHARED


@pytest.fixture(scope="session")
def shared_rows(shared):
    return lambda name: list(
        csv.DictReader((shared / name).read_text(encoding="utf-8").splitlines())
    )
