"""Claims among a reweighter's quantities, each with the monitor for its kind."""

from collections.abc import Sequence

from raobust.analysis.claim_monitor import ClaimMonitor
from raobust.analysis.factors.monitor import FactorMonitor
from raobust.engine.refit.refitter import Refitter
from raobust.model.claims import Claim
from raobust.model.selection import Selection


def with_claims(selection: Selection, claims: Sequence[Claim]) -> Selection:
    """The selection followed by each claim's quantities."""
    return sum((claim.quantities for claim in claims), selection)


def watch(refitter: Refitter, claims: Sequence[Claim]) -> list[ClaimMonitor]:
    """The claims of a refitter whose selection came from `with_claims`."""
    reweighter, monitors = refitter.reweighter, []
    column = len(reweighter.selection) - sum(len(claim.quantities) for claim in claims)
    for claim in claims:
        monitors.append(
            FactorMonitor(refitter, claim, column)
            if claim.hypothesis
            else ClaimMonitor(reweighter, claim, column)
        )
        column += len(claim.quantities)
    return monitors
