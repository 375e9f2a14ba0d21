import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from raobust import limits
from raobust.errors import RaobustError
from raobust.expressions import (
    Binary,
    Call,
    Expression,
    Number,
    Reference,
    Unary,
    parse_expression,
    parse_tree,
)
from raobust.expressions.nodes import PRECEDENCE

pytestmark = pytest.mark.filterwarnings("error")
SEEDED = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def value(text, **variables):
    return parse_expression(text).evaluate(lambda reference: variables[reference.name])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1e-3 + .5 + 2.", 2.501),
        ("2 + 3 * 4 - 6 / 3", 12),
        ("8 - 3 - 2", 3),
        ("8 / 4 / 2", 1),
        ("-2**2", -4),
        ("(-2)^2", 4),
        ("2**-1 * 4", 2),
        ("2**3**2", 512),
        ("9**9**9", np.inf),
        ("1 / 0", np.inf),
        ("log(-1)", np.nan),
        ("cos(pi)", -1),
        ("-inf", -np.inf),
        ("0 < 2 < 1", 0),
        ("0 < 0.5 < 1", 1),
        ("1 > 0 & 2 > 3 | 1 == 1", 1),
        ("not 1 > 2 and 1 != 1", 0),
        ("max(1, 5, 3) - min(2, 4)", 3),
        ("logit(0.2) + inv_logit(-3)", special.logit(0.2) + special.expit(-3)),
        ("−3\u00a0≤ 1e−2 × 2", 1),
        ("[[1, 2], [3, 4]] * 2", [[2, 4], [6, 8]]),
    ],
)
def test_arithmetic(text, expected):
    np.testing.assert_allclose(value(text), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("text", "name", "index"),
    [
        ("sigma.y", "sigma.y", None),
        ("τ_0", "τ_0", None),
        ("order", "order", None),
        ("`1|ID_sigma`", "1|ID_sigma", None),
        ("`pi`", "pi", None),
        ("“odd name”", "odd name", None),
        ("`1|ID`[X01]", "1|ID", ("X01",)),
        ("b[1,2]", "b", ("1", "2")),
        ("b[ 1, 2 ]", "b", ("1", "2")),
        ("b[1][2]", "b", ("1", "2")),
        ("theta[St. Paul's]", "theta", ("St. Paul's",)),
        ("theta['s-Hertogenbosch]", "theta", ("'s-Hertogenbosch",)),
        ("beta[drug+]", "beta", ("drug+",)),
        ("beta[poly(x, 2)[0]]", "beta", ("poly(x, 2)[0]",)),
        ("b['a, b', `(0, 1]`, ‘c’]", "b", ("a, b", "(0, 1]", "c")),
    ],
)
def test_references(text, name, index):
    assert parse_expression(text).references == (Reference(name, index),)


def test_references_come_once_each_in_order():
    assert list(map(str, parse_expression("b + a[x] * b").references)) == ["b", "a[x]"]


def test_a_variable_hides_a_constant():
    assert parse_expression("pi > 0.5", variables={"pi"}).references == (Reference("pi"),)


@pytest.mark.parametrize("text", ["x > 0", "x != 0", "not x < 0", "0 < x < 2", "x > 0 or 0"])
def test_nan_is_neither_true_nor_false(text):
    np.testing.assert_array_equal(value(text, x=[1.0, np.nan]), [1.0, np.nan])


def test_integers_are_computed_as_floats_and_lists_add_a_last_axis():
    np.testing.assert_array_equal(value("[x**-1, 7]", x=np.array([2, 4])), [[0.5, 7], [0.25, 7]])


def test_a_claim_parses_as_a_tree():
    assert parse_tree("quantile(x, q=0.05) > -1") == Binary(
        ">", Call("quantile", (Reference("x"),), (("q", Number(0.05)),)), Number(-1)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exq(x)", "Did you mean 'exp'"),
        ("__import__('os')", "Unknown function"),
        ("log(x, 2)", "one unnamed argument"),
        ("max(x)", "two or more"),
        ("", "expected a number"),
        ("2x", "products with"),
        ("x = 1", "write =="),
        ("(x", "expected '\\)'"),
        ("x[1", "no closing"),
        ("x[]", "label is missing"),
        ("`x", "no closing quote"),
        ("[1, 2] + [1, 2, 3]", "do not match"),
        ("[1, [2, 3]]", "rows of one length"),
        ("0 < (0 < x < 1) < 1", "chained"),
        pytest.param("1" * (limits.MAX_TEXT_LENGTH + 1), "limit", id="long"),
        *(pytest.param(s * 2000 + "1", "nested", id=s) for s in ("(", "-", "2^", "[", "exp(")),
    ],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(RaobustError, match=message):
        value(text, x=1.0)


def test_input_at_the_limits_works():
    assert value("(" * limits.MAX_NESTING + "1" + ")" * limits.MAX_NESTING) == 1
    chain = parse_expression("+".join(["x"] * (limits.MAX_TEXT_LENGTH // 2)))
    assert Expression.of(chain.root).evaluate(lambda _: 1.0) == limits.MAX_TEXT_LENGTH // 2


PIECES = st.sampled_from([*"()[],+-*/^<>=&|!`'\" .x12", "exp", "max", "not ", "inf", "**", "e"])


@SEEDED
@given(st.text(max_size=30) | st.lists(PIECES, max_size=12).map("".join))
def test_any_text_gives_floats_or_our_error(text):
    try:
        result = parse_expression(text).evaluate(lambda _: np.arange(3))
    except RaobustError as error:
        assert str(error)
    else:
        assert result.dtype == float


WORDS = st.text("ab ,[]()`'+1", min_size=1, max_size=4)
TREES = st.recursive(
    st.builds(Number, st.floats(allow_nan=False))
    | st.builds(Reference, WORDS, st.none() | st.tuples(WORDS)),
    lambda inner: (
        st.builds(Binary, st.sampled_from(list(PRECEDENCE)), inner, inner)
        | st.builds(Unary, st.just("not"), inner)
        | st.builds(Unary, st.just("-"), inner.filter(lambda node: not isinstance(node, Number)))
    ),
    max_leaves=6,
)


@SEEDED
@given(TREES)
def test_regenerated_text_parses_to_the_same_tree(tree):
    assert parse_tree(Expression.of(tree).text) == tree
