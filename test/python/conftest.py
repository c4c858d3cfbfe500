import os

import pytest
from baton_grid import Baton
from rig import Cluster


@pytest.fixture
def baton():
    """A client with the admin's token."""
    if "TEST_CONTROL_URL" not in os.environ:
        pytest.exit("These tests need a Baton. Run: npm test -- test/integration/python.test.ts")
    with Baton() as client:
        yield client


@pytest.fixture
def cluster(baton):
    cluster = Cluster()
    yield cluster
    cluster.restore()
