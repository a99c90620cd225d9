import pytest
from hypothesis import HealthCheck, settings

from tests.samples import hub_model

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # The browser tests share one JupyterLab, so under xdist they stay in one process.
    for item in items:
        if item.get_closest_marker("browser"):
            item.add_marker(pytest.mark.xdist_group("browser"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("hub"):
        hub_model("resnet18-weights")  # Skips where Hugging Face is out of reach.
