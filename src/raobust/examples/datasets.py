"""The shipped data. `data/README.md` credits each set."""

from importlib.resources import files

import pandas as pd


def dataset(name: str) -> pd.DataFrame:
    """`eight_schools`, `bacteria`, `stackloss` or `turtles`."""
    with (files("raobust.examples") / "data" / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)
