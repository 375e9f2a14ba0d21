import pytest

from tests.stan.support import need_cmdstan


@pytest.fixture(autouse=True, scope="module")
def _cmdstan():
    need_cmdstan()
