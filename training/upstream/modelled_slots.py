"""How often each slot is seen, from an ordinary log: the slot terms of the correction to ptr."""

import numpy as np

from darwo.errors import InputError
from darwo.evaluation.design import Term, steepness
from darwo.evaluation.evidence import FEWEST_PURCHASES
from darwo.evaluation.lifts import Z_95
from darwo.training.dataset import Dataset
from darwo.training.upstream.slots import Slot


def modelled_slots(dataset: Dataset) -> dict[str, list[Slot]]:
    """For each placement, each slot against the first."""
    correction, evidence, ads = dataset.baseline.correction, dataset.evidence, dataset.ads
    if correction is None or evidence is None or ads is None:
        raise InputError(
            f"The log has fewer than {FEWEST_PURCHASES} purchases of ads with a position. "
            "Use a longer log, or give its orders with --outcomes."
        )
    covariance, column = evidence.covariance(), {term: at for at, term in enumerate(evidence.terms)}
    found = {}
    for placement, factors in correction.slot_factors.items():
        seen = np.array(dataset.baseline.strip(placement).slot_weights) * factors
        slots = np.arange(len(seen))
        terms = np.zeros((len(seen), len(column) + 1))
        terms[slots, [column.get(Term("slot", placement, at), -1) for at in slots.tolist()]] = 1
        terms[:, column[Term("steepness", placement, 0)]] = steepness(slots)
        contrasts = (terms - terms[0])[:, :-1]
        reach = np.exp(Z_95 * np.sqrt(((contrasts @ covariance) * contrasts).sum(axis=1)))

        own = ads.take(np.array([name == placement for name, _ in ads.keys])[ads.segment])
        shown = np.bincount(own.slot, minlength=len(seen))
        bought = np.bincount(own.slot, own.purchased > 0, len(seen)).astype(np.int64)
        estimate = seen / seen[0]
        columns = (slots + 1, shown, bought, estimate, estimate / reach, estimate * reach, estimate)
        found[placement] = [
            Slot(*row) for row in zip(*(one.tolist() for one in columns), strict=False)
        ]
    return found
