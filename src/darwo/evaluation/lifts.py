"""Lifts: percent changes of a total, with 95% intervals by the delta method."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct

from darwo.ranking.measures import MEASURES, Measure
from darwo.ranking.model import Floats, Ints

Z_95 = 1.959964


class Lift(Struct, frozen=True, omit_defaults=True):
    """A change in percent, with its 95% interval."""

    value: float
    low: float
    high: float
    sampling_margin: float | None = None
    """Half the interval that sampling alone gives, where a correction to ptr widens it."""

    @property
    def margin(self) -> float:
        """What the gate allows for: supplying purchases must not make a model harder to ship."""
        return self.value - self.low if self.sampling_margin is None else self.sampling_margin


class Change(Struct, frozen=True, kw_only=True):
    """A lift for each of the MEASURES."""

    ad_revenue: Lift
    purchases: Lift
    total_revenue: Lift
    gmv: Lift | None = None
    """Evaluations stored by 0.1.0 have none."""

    def of(self, measure: Measure) -> Lift:
        found: Lift = getattr(self, measure.name)
        return found


class SegmentChange(Change, frozen=True, kw_only=True):
    placement: str | None
    marketplace: str | None
    """Both are None for all the small segments together."""
    impressions: int

    @property
    def name(self) -> str:
        if self.placement is None:
            return "all other segments"
        return " in ".join(filter(None, (self.placement, self.marketplace))) or "(blank)"


class Evaluation(Change, frozen=True, kw_only=True):
    impressions: int
    """Those that the quality filter left with candidates."""
    breach_rate: float = 0.0
    """The share of impressions over the KL budget."""
    fallback_rate: float = 0.0
    """The share on which a regressor's proposal failed its check; 0 without a regressor."""
    segments: tuple[SegmentChange, ...] = ()
    """The largest first. Empty where there is only one."""


def lift_rows(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    """For a table: the overall lifts, then each segment's."""
    overall = SegmentChange(
        **{one.name: evaluation.of(one) for one in MEASURES},
        placement=None,
        marketplace=None,
        impressions=evaluation.impressions,
    )
    for segment in (overall, *evaluation.segments):
        name = "all" if segment is overall else segment.name
        row = {"segment": name} | {
            label: getattr(segment, label) for label in ("placement", "marketplace", "impressions")
        }
        for measure in MEASURES:
            lift, name = segment.of(measure), measure.name
            row |= {name: lift.value, f"{name}_low": lift.low, f"{name}_high": lift.high}
        yield row


def changes(
    treated: Floats, control: Floats, group: Ints, groups: int, model_variance: Floats | None = None
) -> list[Change]:
    """In each group, from each impression's earnings under two rankings."""
    rows = lifts(treated, control, group, groups, model_variance)
    return [Change(**dict(zip(Change.__struct_fields__, row, strict=True))) for row in rows]


def lift(treated: Floats, control: Floats) -> Lift:
    return lifts(treated[:, None], control[:, None], np.zeros(len(control), np.int64), 1)[0][0]


def lifts(
    treated: Floats, control: Floats, group: Ints, groups: int, model_variance: Floats | None = None
) -> list[list[Lift]]:
    """The change in each column's sum, in each group. Rows are paired. From nothing, it is 0.

    Rows of group -1 are left out. `model_variance` is added to the variance of each ratio.
    """
    treated, control, group = treated[group >= 0], control[group >= 0], group[group >= 0]
    base = group_sums(control, group, groups)
    share = np.divide(1, base, out=np.zeros_like(base), where=base > 0)
    change = group_sums(treated - control, group, groups) * share
    variance = group_sums((treated - (1 + change[group]) * control) ** 2, group, groups) * share**2
    margin = Z_95 * np.sqrt(variance + (0 if model_variance is None else model_variance))
    fields = [change, np.maximum(change - margin, -1), change + margin]
    if model_variance is not None:
        fields.append(Z_95 * np.sqrt(variance))
    return [[Lift(*one) for one in row] for row in (100 * np.stack(fields, axis=-1)).tolist()]


def group_sums(values: Floats, group: Ints, groups: int) -> Floats:
    """A row for each group, of each column's sum."""
    return np.column_stack([np.bincount(group, column, groups) for column in values.T]).astype(
        float
    )
