import shutil

import pytest

from raobust.cli.main import main
from raobust.examples.eight_schools import exact_draws
from tests.cli.support import Ran


@pytest.fixture(scope="session")
def schools_file(tmp_path_factory):
    tree = exact_draws(2000, seed=0)
    regions = {"region": ("school", list("nnnnssss"))}
    tree["log_likelihood"] = tree["log_likelihood"].to_dataset().assign_coords(regions)
    path = tmp_path_factory.mktemp("fits") / "schools.nc"
    tree.to_netcdf(path, engine="h5netcdf")
    return path


@pytest.fixture
def folder(tmp_path, monkeypatch, schools_file):
    """The working folder, which holds schools.nc."""
    shutil.copy(schools_file, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(folder, capfd):
    """The command in this process. What child processes and C code print is caught too."""

    def run(*words):
        capfd.readouterr()
        code = main([str(word) for word in words])
        return Ran(code, *capfd.readouterr())

    return run
