import matplotlib.pyplot as plt
import pytest


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A folder for a script's figures, which are closed afterwards."""
    yield tmp_path_factory.mktemp("figures")
    plt.close("all")
