import pytest

from tests.lab.services import Services
from tests.lab.world import Lab


@pytest.fixture(scope="session")
def services():
    with Services(saves_cpu=True) as running:
        yield running


@pytest.fixture
def lab(services):
    with Lab(services) as fresh:
        yield fresh
