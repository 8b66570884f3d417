"""Did each arm get its planned share? If not, the arms differ by more than their treatment."""

from collections.abc import Mapping

import pandas as pd
from msgspec import Struct
from scipy.special import chdtrc

from darwo.errors import InputError
from darwo.experiments.lifts import ARM

ALARM = 0.001
CLUMPED = ("queries", "daily users")
CLUMP, SLIGHT_GAP, WIDE_GAP = 10, 0.01, 0.08
"""Users are split, and each brings a clump of queries, so these stray further than the test
assumes. A slight gap between arms passes, a wide one does not, and one in between must be
significant even with queries in clumps of this size."""


class SampleRatio(Struct, frozen=True):
    experiment: str | None
    counted: str
    counts: dict[str, float]
    planned: dict[str, float]
    p_value: float
    mismatch: bool

    def describe(self) -> str:
        total = sum(self.counts.values())
        shares = ", ".join(
            f"{arm} has {count / total:.1%} (planned {self.planned[arm]:.1%})"
            for arm, count in self.counts.items()
        )
        where = f" in {self.experiment}" if self.experiment else ""
        chance = f"p = {self.p_value:.1g}" if self.p_value > 1e-9 else "p < 1e-9"
        return f"Sample ratio mismatch{where} ({chance}): of the {self.counted}, {shares}."


def check_sample_ratios(
    counts: pd.Series, rows: pd.DataFrame, shares: Mapping[str, float]
) -> list[SampleRatio]:
    """Pearson's chi-squared test on counts that are indexed by experiment and arm.

    The plan is `shares`, else what the rows state, else an even split.
    """
    stated: dict[str, dict[str, float]] = {}
    if "arm_share" in rows and "arm" in rows:
        for (experiment, arm), share in rows.groupby(ARM)["arm_share"].last().dropna().items():
            stated.setdefault(experiment, {})[arm] = float(share)
    experiments: dict[str, dict[str, float]] = {}
    for (experiment, arm), count in counts.items():
        experiments.setdefault(experiment, {})[arm] = float(count)
    if unknown := set(shares).difference(*experiments.values()):
        raise InputError(f"--share names {min(unknown)!r}, which is not an arm in the results.")
    return [
        _check(experiment, arms, counts.name, shares or stated.get(experiment, {}))
        for experiment, arms in experiments.items()
        if len(arms) > 1 and sum(arms.values()) > 0
    ]


def unexplained(checks: list[SampleRatio]) -> list[str]:
    """A note if a split passed only because its traffic comes in clumps."""
    return [
        f"The sample ratio of {check.counted} is uneven (p = {check.p_value:.1g}), though heavy "
        "users could explain it. Add each arm's count of users to be sure."
        for check in checks
        if check.p_value < ALARM and not check.mismatch
    ][:1]


def _check(
    experiment: str, counts: dict[str, float], counted: str, shares: Mapping[str, float]
) -> SampleRatio:
    planned = _planned(list(counts), shares)
    total = sum(counts.values())
    excess = {arm: count / (total * planned[arm]) - 1 for arm, count in counts.items()}
    statistic = total * sum(planned[arm] * excess[arm] ** 2 for arm in counts)
    p_value = float(chdtrc(len(counts) - 1, statistic))
    mismatch = p_value < ALARM
    if mismatch and counted in CLUMPED:
        gap = max(excess.values()) - min(excess.values())
        in_clumps = chdtrc(len(counts) - 1, statistic / CLUMP)
        mismatch = bool(gap > (SLIGHT_GAP if in_clumps < ALARM else WIDE_GAP))
    return SampleRatio(experiment or None, counted, counts, planned, p_value, mismatch)


def _planned(arms: list[str], shares: Mapping[str, float]) -> dict[str, float]:
    """Shares are fractions or percentages. Arms without one divide the rest equally."""
    given = {arm: shares[arm] for arm in arms if arm in shares}
    total, others = sum(given.values()), len(arms) - len(given)
    rest = (1 if total <= 1 else 100) - total if others else 0
    if any(share <= 0 for share in given.values()) or (others and rest <= 0):
        raise InputError("--share leaves an arm without traffic. Give each arm a positive share.")
    return {arm: given.get(arm, rest / max(others, 1)) / (total + rest) for arm in arms}
