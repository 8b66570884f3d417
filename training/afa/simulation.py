"""A whole study on the simulated market, through the same steps as a real one."""

from dataclasses import asdict, dataclass
from itertools import count, filterfalse
from typing import Any

from darwo import progress
from darwo.experiments.design import Design
from darwo.experiments.export import Export
from darwo.project import Project
from darwo.registry.studies import Studies
from darwo.registry.study import CONTROL, Plan, Study
from darwo.registry.tracking import Tracking
from darwo.training.afa.market import FilterMarket
from darwo.training.afa.results import Recommendation
from darwo.training.afa.steps import Steps
from darwo.training.afa.study import FIRST_ROUND_ARMS

NAMES = ("quality", "US", "UK", "DE", "AU")
BOUNDS, CURRENT = (0.2, 0.6), 0.55
WEEKLY_QUERIES = 5_000_000


@dataclass(frozen=True)
class Simulated:
    study: Study
    recommendation: Recommendation
    true_lifts: dict[str, float]

    def summary(self) -> dict[str, Any]:
        return {
            "study": self.study.name,
            "arms": self.study.arms(),
            "recommendation": asdict(self.recommendation),
            "true_lifts": self.true_lifts,
        }


def simulate_study(
    project: Project,
    rounds: int = 4,
    seed: int = 0,
    figures: bool = True,
    thresholds: int = 1,
    max_ctr_loss: float = 1.0,
) -> Simulated:
    names = list(NAMES[:thresholds])
    plan = Plan(
        bounds=dict.fromkeys(names, BOUNDS),
        control=dict.fromkeys(names, CURRENT),
        max_ctr_loss=max_ctr_loss,
        seed=seed,
        simulated=True,
    )
    market = FilterMarket(names, seed)
    with progress.step("Simulating a study", rounds) as advance:
        taken = Studies(Tracking(project)).names()
        name = next(filterfalse(taken.__contains__, map("simulated-{}".format, count(1))))
        steps = Steps.start(project, name, plan, figures)
        for _ in range(rounds):
            steps.ask(1 if steps.study.records else FIRST_ROUND_ARMS)
            arms = {arm.name: arm.thresholds for arm in steps.study.arms("pending")}
            week = market.week({CONTROL: plan.control} | arms, WEEKLY_QUERIES)
            steps.tell(Export(week), Design(allowance=1))  # Its queries are independent.
            advance(1)
    recommendation = steps.recommend()
    truth = market.true_lifts(recommendation.thresholds, plan.control)
    return Simulated(steps.study, recommendation, truth)
