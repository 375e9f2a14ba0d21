"""Each limit in docs/limits.md is exact: what reaches it is read, and one more is refused."""

import numpy as np
import pytest

import raobust as rb
from raobust import limits
from raobust.expressions import parse_expression
from raobust.io.formula.terms import examine
from raobust.model.claims import check_claim

DRAWS = np.random.default_rng(0).normal(1, 1, (1, 200))


@pytest.mark.parametrize("form", ["mean({}) > 0", "P({} > 0) > 0.5", "median({}) > 0"])
def test_a_claim_is_measured_as_it_was_typed(form):
    # Written out again, with spaces around each sign, this would be far longer.
    name = "x" * 40
    claim = form.format("+".join([name] * 243)).ljust(limits.MAX_TEXT_LENGTH)
    assert len(claim) == limits.MAX_TEXT_LENGTH
    check_claim(claim)
    fit = rb.load({name: DRAWS}, priors={name: "Flat()"})
    change = rb.reweight(0 * DRAWS)
    value = rb.audit(fit, claims=[claim], alternatives=[change]).claims.value[0]
    expected = {"me": 243 * DRAWS.mean(), "P(": (DRAWS > 0).mean()}[form[:2]]
    assert value == pytest.approx(
        243 * np.median(DRAWS) if "median" in form else expected, rel=0.02
    )
    with pytest.raises(rb.RaobustError, match="10,001 characters"):
        rb.audit(fit, claims=[claim + " "], alternatives=[change])


@pytest.mark.parametrize("opening", ["(", "1 + 2 * (", "1 or 1 and 1 < 1 + 1 * abs("])
def test_nesting_counts_brackets_and_not_operators(opening):
    deepest, deeper = (opening * n + "1" + ")" * n for n in limits.MAX_NESTING + np.arange(2))
    assert parse_expression(deepest).evaluate() == eval(deepest)
    with pytest.raises(rb.RaobustError, match="nested more than 50"):
        parse_expression(deeper)


def test_the_terms_of_a_formula():
    formulae = pytest.importorskip("formulae")
    longest, longer = ("y ~ " + " + ".join(f"x{i}" for i in range(n)) for n in (400, 401))
    assert len(examine(longest).roles) == len(formulae.model_description(longest).var_names) == 401
    with pytest.raises(rb.RaobustError, match="401 terms"):
        examine(longer)


def test_the_fewest_draws():
    assert "100" in repr(rb.load({"x": DRAWS[:, : limits.MIN_DRAWS]}))
    with pytest.raises(rb.RaobustError, match="99 draws"):
        rb.load({"x": DRAWS[:, : limits.MIN_DRAWS - 1]})
