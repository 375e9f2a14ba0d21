"""The audit's own changes to the priors and the likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from raobust.analysis.study import Study
from raobust.analysis.trials import Trials
from raobust.errors import RaobustError, UnsupportedError
from raobust.fit.alternatives import (
    LIKELIHOOD_POWERS,
    Alternative,
    likelihood_alternative,
    prior_alternatives,
    sceptical_prior,
)
from raobust.fit.candidates import Candidate
from raobust.fit.changes import Change
from raobust.fit.claims import Claim
from raobust.fit.inputs import Input, top_level
from raobust.fit.paths import Path
from raobust.fit.resolve import power_change
from raobust.fit.swaps import describe, support_notes, swap_change
from raobust.fit.unseen import reach
from raobust.progress import progress

PARTWAY = np.array([0.25, 0.5, 0.75])
_NAMES_LISTED = 6


def prior_trials(study: Study, claims: Sequence[Claim]) -> list[Trials]:
    """Each top-level prior's default changes, a sceptical prior per claim, and their geodesics."""
    fit, sources = study.fit, top_level(study.fit)
    alternatives, powered = [], [name for name in fit._log_prior if not sources]
    for source in sources:
        try:
            alternatives += prior_alternatives(source)
        except UnsupportedError as error:
            study.note(f"Not tried: {error}")
            powered += [source.name] if source.site.family is None else []
    sceptical = filter(None, (sceptical_prior(fit, claim) for claim in claims))
    alternatives += {each.label(each.candidate.input.name): each for each in sceptical}.values()
    _note_undeclared(study)

    parts = []
    with progress("Changing each prior", len(alternatives)) as advance:
        for each in alternatives:
            study.note(*support_notes(each.candidate))
            if each.one_at_a_time:
                parts += _by_element(study, each)
            else:
                parts += with_geodesic(study, each.candidate, _labelled(each))
            advance(1)
    powers = [power_change(fit, name, alpha) for name in powered for alpha in LIKELIHOOD_POWERS]
    return [*parts, study.of_changes(powers)]


def likelihood_trials(study: Study) -> list[Trials]:
    """Each likelihood's weight, and its heavier-tailed relative where it has one."""
    fit, changes = study.fit, []
    for name in fit._outcomes:
        changes += [power_change(fit, name, alpha) for alpha in LIKELIHOOD_POWERS]
        site = fit._sites.get(name)
        if site is None or site.family is None:
            cause = "is not known" if site is None else f"({site.label}) is not supported"
            study.note(f"Not tried: another distribution for {name}, whose own {cause}.")
        elif alternative := likelihood_alternative(Input(fit, site)):
            changes.append(_labelled(alternative))
    return [study.run(changes)]


def with_geodesic(study: Study, offered: Candidate, change: Change) -> list[Trials]:
    """A swap of a prior, and some points on the way to it where a geodesic leads there."""
    path = _geodesic(offered, change.detail)
    swapped = study.of_changes([change], None if path is None else path.label)
    return [swapped] if path is None else [swapped, study.of_path(path)]


def _geodesic(offered: Candidate, detail: str) -> Path | None:
    if offered.constant is None or offered.input.constant is None:
        return None
    try:
        return Path(offered, PARTWAY, detail=detail and f"toward {detail}")
    except RaobustError:  # improper or multivariate: the swap itself is still tried
        return None


def _labelled(alternative: Alternative) -> Change:
    change = swap_change(alternative.candidate)
    return replace(change, label=alternative.label(change.input), notes=())


def _by_element(study: Study, alternative: Alternative) -> list[Trials]:
    """One element of a vector changed at a time, from one evaluation of the whole vector."""
    offered, source = alternative.candidate, alternative.candidate.input
    assert offered.constant is not None and source.constant is not None
    site, values = source.site, source.values
    declared = np.broadcast_to(True if site.present is None else site.present, site.shape)
    singles = [alternative.at(tuple(at)) for at in np.argwhere(declared).tolist()]
    names = [each.candidate.input.name for each in singles]
    for each in singles:  # already checked for the whole vector
        vars(each.candidate)["sample"] = offered.sample
    with np.errstate(all="ignore"):
        gains = (offered.constant.logpdf(values) - source.constant.logpdf(values))[:, declared]
    whole = _geodesic(offered, "")
    paths = [f"{name} toward {offered.text}" for name in names]
    details = [describe(each.candidate) for each in singles]

    def trials(eps: float) -> Trials:
        about: dict[str, Any]
        if whole is None or eps == 1:
            unseen, ratios = reach(offered).of_blend(0, 0, 1), gains
            about = {
                "perturbation": [x.label(name) for x, name in zip(singles, names, strict=True)]
            }
            about["detail"] = details
        else:
            angles = np.broadcast_to(whole.angle, (1, *site.shape))[0][declared]  # type: ignore[arg-type]
            unseen, ratios = (
                whole.unseen_by_element(np.array([eps])),
                whole.blend(0.0, gains, angles, eps),
            )
            about = {"perturbation": paths, "detail": [f"toward {each}" for each in details]}
            about |= {"eps": np.full(len(names), eps), "prior_distance": eps * angles}

        def change(row: int) -> Change:
            single = singles[row]
            return _labelled(single) if eps == 1 else Path(single.candidate, PARTWAY).change(eps)

        estimates = study.kernel.of_log_ratios(ratios)
        for row, draws in enumerate(values[:, declared].T):
            study.equate(estimates, slice(row, row + 1), draws)
        made = Trials.of(estimates, change, kind="prior", input=names, path=paths, **about)
        made.allow_for(unseen.map(lambda mass: np.reshape(mass, site.shape)[declared]))
        return made

    return [trials(eps) for eps in (1.0, *([] if whole is None else PARTWAY.tolist()))]


def _note_undeclared(study: Study) -> None:
    fit = study.fit
    missing = [name for name in fit._parameters if name not in fit._sites]
    if missing and not fit._model.complete:
        more = ", ..." if len(missing) > _NAMES_LISTED else ""
        study.note(
            f"Not tried: other priors for {', '.join(missing[:_NAMES_LISTED])}{more}, which have "
            f'none declared. Declare each top-level prior, as in --prior "{missing[0]} ~ '
            'Normal(0, 5)" or rb.load(..., priors={...}), or pass the model.'
        )
