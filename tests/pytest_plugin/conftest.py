import pytest

from tests.support.suite import Suite


@pytest.fixture
def suite(project, provider):
    return Suite(provider)
