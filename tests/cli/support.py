"""What a run of the command left behind."""

import json
from dataclasses import dataclass

import pandas as pd
import pytest

PRIORS = ("--prior", "mu ~ Normal(0, 5)", "--prior", "tau ~ HalfCauchy(5)")


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def text(self):
        """Standard output of a run that succeeded, whatever the terminal's width."""
        assert self.code == 0, self.err
        return " ".join(self.out.split())

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def rows(self):
        return pd.DataFrame(self.json["rows"])

    @property
    def refusal(self):
        """The one message of a run that was refused."""
        assert (self.code, self.out) == (2, ""), self.err
        assert "Traceback" not in self.err
        assert self.err.count("Error: ") >= 1
        return self.err[self.err.index("Error: ") :]
