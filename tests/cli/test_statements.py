from math import inf, pi

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raobust import RaobustError
from raobust.cli.statements import read_bounds, read_priors
from raobust.model.claims import check_claim


@pytest.mark.parametrize(
    ("text", "name", "ends"),
    [
        ("tau=0,", "tau", (0, inf)),
        ("tau=0,10", "tau", (0, 10)),
        ("tau=,1", "tau", (-inf, 1)),
        ("tau=0:inf", "tau", (0, inf)),
        (" tau = (0, None) ", "tau", (0, inf)),
        ("tau=[-Inf, 1e3]", "tau", (-inf, 1000)),
        ("tau>0", "tau", (0, inf)),
        ("tau <= -2.5", "tau", (-inf, -2.5)),
        ("0 < p < 1", "p", (0, 1)),
        ("m[1,2]=0,1", "m[1,2]", (0, 1)),
        ("angle=-pi,pi", "angle", (-pi, pi)),
        ("`age>65`=0,", "age>65", (0, inf)),
        ("1|ID_sigma>0", "1|ID_sigma", (0, inf)),
    ],
)
def test_spellings_of_bounds(text, name, ends):
    assert read_bounds([text]) == {name: ends}


@pytest.mark.parametrize(
    "text",
    ["tau", "tau=0", "tau=,", "=0,1", "tau=0,1,2", "tau=a,b", "tau=nan,", "tau>", "tau>0,1", ""],
)
def test_bounds_that_cannot_be_read(text):
    with pytest.raises(RaobustError, match="name=lower,upper"):
        read_bounds([text])


def test_bounds_out_of_order_or_repeated():
    with pytest.raises(RaobustError, match="below the upper"):
        read_bounds(["tau=1,0"])
    with pytest.raises(RaobustError, match="both ends at once"):
        read_bounds(["tau>0", "tau<1"])


def test_priors_keep_their_text():
    typed = ["tau ~ cauchy(0, 5) T[0,];", "`1|ID`~Normal(0, 1)", "y ~ Bernoulli(pi)"]
    assert read_priors(typed) == {
        "tau": "cauchy(0, 5) T[0,]",
        "1|ID": "Normal(0, 1)",
        "y": "Bernoulli(pi)",
    }
    with pytest.raises(RaobustError, match="two priors"):
        read_priors(["mu ~ Normal(0, 1)", "`mu` ~ Normal(0, 2)"])


@pytest.mark.parametrize(
    "text", ["P(`drug+` < 0) > 0.9", "0.9 < P(a[x] > b and c < 1)", "quantile(exp(x), 0.05) > 3"]
)
def test_sound_claims_pass_without_a_fit(text):
    assert check_claim(text) is None


_PIECES = st.sampled_from([*"=<>,:()[]`~ 01-.", "tau", "inf", "None", "P(", "Normal(", "1e999"])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text(max_size=30) | st.lists(_PIECES, max_size=10).map("".join))
def test_any_text_is_read_or_refused(text):
    for read in (read_bounds, read_priors, lambda texts: check_claim(*texts)):
        try:
            read([text])
        except RaobustError as error:
            assert str(error)
