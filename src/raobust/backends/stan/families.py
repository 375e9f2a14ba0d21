"""Stan's distributions, and those that brms defines, in our notation.

An argument is a Stan expression, in which `{0}` is the value and `{1}` the first argument. Loading
checks each against the program's own terms.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from raobust.distributions.families import FAMILIES
from raobust.distributions.notation.spellings import STAN_IN_PYMC_ORDER
from raobust.model.backend import Wrapper
from raobust.model.gradient import VALUE

_PRODUCT = "multiply_lower_tri_self_transpose"
_IN_OUR_ORDER = STAN_IN_PYMC_ORDER | {
    "beta_binomial": "BetaBinomial",
    "multi_student_t": "MvStudentT",
}
_CONVERTED = {
    "std_normal": ("Normal", "0", "1"),
    "skew_normal": ("SkewNormal", "{3}", "{1}", "{2}"),
    "chi_square": ("Gamma", "0.5 * {1}", "0.5"),
    "inv_chi_square": ("InverseGamma", "0.5 * {1}", "0.5"),
    "scaled_inv_chi_square": ("InverseGamma", "0.5 * {1}", "0.5 * {1} .* square({2})"),
    "loglogistic": ("LogLogistic", "{2}", "{1}"),
    "beta_proportion": ("Beta", "{1} .* {2}", "(1 - {1}) .* {2}"),
    "bernoulli_logit": ("Bernoulli", "inv_logit({1})"),
    "binomial_logit": ("Binomial", "{1}", "inv_logit({2})"),
    "poisson_log": ("Poisson", "exp({1})"),
    "neg_binomial": ("NegativeBinomial", "{1} .* inv({2})", "{1}"),
    "neg_binomial_2_log": ("NegativeBinomial", "exp({1})", "{2}"),
    "multi_normal_cholesky": ("MvNormal", "{1}", _PRODUCT + "({2})"),
    "multi_normal_prec": ("MvNormal", "{1}", "inverse_spd({2})"),
    "multi_student_t_cholesky": ("MvStudentT", "{1}", "{2}", _PRODUCT + "({3})"),
    "multinomial": ("Multinomial", "sum({0})", "{1}"),
    "multinomial_logit": ("Multinomial", "sum({0})", "softmax({1})"),
}
_BRMS = re.compile(
    r"(zero_inflated|hurdle)_(poisson|neg_binomial|binomial|lognormal|gamma|beta)"
    r"(_log(?!it)|_blogit)?(_logit)?"
)
_BRMS_INSIDE = {
    "neg_binomial": "neg_binomial_2",
    "neg_binomial_log": "neg_binomial_2_log",
    "binomial_blogit": "binomial_logit",
    "beta": "beta_proportion",
}

GLMS = {
    "normal_id_glm": ("normal", 1),
    "bernoulli_logit_glm": ("bernoulli_logit", 1),
    "binomial_logit_glm": ("binomial_logit", 2),
    "poisson_log_glm": ("poisson_log", 1),
    "neg_binomial_2_log_glm": ("neg_binomial_2_log", 1),
}
"""The plain distribution, and where `x, alpha, beta` stand for its linear predictor."""

HALVES = {"Normal": "HalfNormal", "Cauchy": "HalfCauchy", "StudentT": "HalfStudentT"}


@dataclass(frozen=True)
class Translation:
    """A family, with Stan expressions for its arguments and for those of its wrappers."""

    family: str
    arguments: Mapping[str, str]
    wrappers: Mapping[Wrapper, Mapping[str, str]] = field(default_factory=dict)


def translate(name: str, given: Sequence[str], *, built_in: bool) -> Translation | None:
    """`given` holds the value, then the arguments."""
    if not built_in:
        return _from_brms(name, given)
    if name in _CONVERTED:
        family, *templates = _CONVERTED[name]
    elif name in _IN_OUR_ORDER:
        family, templates = _IN_OUR_ORDER[name], [f"{{{i}}}" for i in range(1, len(given))]
    else:
        return None
    enclosed = [f"({each})" for each in given]
    texts = (each.format(*enclosed, *["0"] * 3) for each in templates)
    arguments = dict(zip(FAMILIES[family].keywords, texts, strict=False))
    if name == "lkj_corr_cholesky":
        arguments[VALUE] = f"{_PRODUCT}({given[0]})"
    return Translation(family, arguments)


def _from_brms(name: str, given: Sequence[str]) -> Translation | None:
    if not (match := _BRMS.fullmatch(name)):
        return None
    kind, family, link, logit = match.groups("")
    inner = translate(_BRMS_INSIDE.get(family + link, family + link), given[:-1], built_in=True)
    if inner is None or inner.arguments.keys() != set(FAMILIES[inner.family].keywords):
        return None
    zeros = {"zeros": f"inv_logit({given[-1]})" if logit else given[-1]}
    if FAMILIES[inner.family].space != "integers":
        return replace(inner, wrappers={"hurdle": zeros})
    if kind == "zero_inflated":
        return replace(inner, wrappers={"zero inflation": zeros})
    return replace(inner, wrappers={"truncation": {"lower": "1"}, "hurdle": zeros})
