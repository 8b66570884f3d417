"""Judging a model against today's ranking, overall and in each segment."""

import numpy as np
from msgspec.structs import asdict, replace

from darwo.evaluation.baseline import Baseline
from darwo.evaluation.correction import adverse_correction
from darwo.evaluation.lifts import Change, Evaluation, SegmentChange
from darwo.ranking.decision import SEARCH
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Ints, Model

FEWEST_IN_SEGMENT = 30
"""A smaller segment's interval could not be trusted."""
_ALWAYS_LISTED = 200
"""A segment with this many impressions is judged alone, even if it shares its prices."""


def evaluate(model: Model, holdout: Impressions) -> Evaluation:
    return judge(model, Baseline(model, holdout))


def judge(model: Model, baseline: Baseline) -> Evaluation:
    decisions, count = baseline.decide(model), max(len(baseline), 1)
    searched = np.count_nonzero(decisions.source == SEARCH) if model.rule.regressor else 0
    return replace(
        judge_slates(decisions.slate, baseline, model),
        breach_rate=float(np.count_nonzero(~decisions.within_budget) / count),
        fallback_rate=float(searched / count),
    )


def judge_slates(slates: Ints, baseline: Baseline, model: Model) -> Evaluation:
    """`model` says which segments have prices of their own."""
    segment, keys = baseline.impressions.segments
    sizes = np.bincount(segment[baseline.impressions.sizes > 0], minlength=len(keys))
    own = {rule.key for rule in model.rule.segments}
    listed = [
        index
        for index in sorted(range(len(keys)), key=lambda index: (-sizes[index], keys[index]))
        if sizes[index] >= (FEWEST_IN_SEGMENT if keys[index] in own else _ALWAYS_LISTED)
    ]
    segments: list[SegmentChange] = []
    if listed and len(keys) > 1:
        group = np.full(len(keys), len(listed))
        group[listed] = np.arange(len(listed))
        labels = [*(keys[index] for index in listed), (None, None)]
        counts = np.bincount(group, sizes, len(labels)).astype(int).tolist()
        found = baseline.changes(slates, group[segment], len(labels))
        segments = [
            SegmentChange(**asdict(change), placement=label[0], marketplace=label[1], impressions=n)
            for change, label, n in zip(found, labels, counts, strict=True)
            if n >= FEWEST_IN_SEGMENT
        ]
    overall = asdict(baseline.change(slates))
    return Evaluation(**overall, impressions=len(baseline), segments=tuple(segments))


def if_adverse(model: Model, holdout: Impressions) -> Change:
    """What a model that takes ptr on trust would do if higher ad rates sold less than ptr says."""
    baseline = Baseline(replace(model, correction=adverse_correction()), holdout)
    return baseline.change(baseline.decide(model).slate)
