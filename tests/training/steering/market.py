"""A champion in a market whose truth is known, and the logs that it serves there."""

from functools import cache

import numpy as np
import pandas as pd

import darwo
from benchmarks.steering.months import weak_items_bidding
from benchmarks.worlds import traffic
from darwo.ranking.decider import Decider
from darwo.registry.models import Registry
from darwo.settings.schema import Settings
from darwo.tables.log import open_log
from darwo.training.dataset import load_dataset
from darwo.training.fit import fit_model
from tests.projects import register

SHOCK = weak_items_bidding(3.3)


def impressions_of(frame):
    with open_log(frame, Settings()) as log:
        [whole] = log.map(lambda part: part, "Reading")
    return whole


@cache
def fitted(policy="priced", **options):
    settings = Settings(**options)
    log = traffic(4000, 0).log(0, day=-1).drop(columns="purchased")
    dataset = load_dataset(log, settings)
    return fit_model(dataset.problem(settings), policy), dataset.holdout


class Market:
    """Keeps the true totals of all that was served, and of today's ranking on the same."""

    def __init__(self, project, policy="priced", changed=None, **options):
        model, holdout = fitted(policy, **options)
        self.project, self.registry = project, Registry(project)
        model = changed(model) if changed else model
        self.registry.crown(register(project, model, holdout))
        self.totals, self.lifts = np.zeros((2, 3)), None

    @property
    def champion(self):
        return self.registry.resolve("champion")

    @property
    def cumulative(self):
        return 100 * (self.totals[0] / self.totals[1] - 1)

    def serve(self, day, *changes, size=2000, purchases=False, weight=None):
        """With a `weight`, the site ranks by that, as if /weight had answered it."""
        world, version = traffic(size, 100 + day, *changes), self.champion
        decided = Decider(self.registry.load(version)).decide_many(
            impressions_of(world.log(0, day=day))
        )
        slates = world.slates(weight) if weight else world.slates(decided.weight, decided.bonus)
        self.totals += [world.earnings(one).sum(axis=0) for one in (slates, world.slates())]
        self.lifts = world.lifts(slates)
        log = world.log(day, slates, day).astype({"impression_id": str, "marketplace": str})
        log["model_version"] = version
        return log if purchases else log.drop(columns="purchased")

    def steer(self, *logs, **options):
        return darwo.steer(pd.concat(logs), project=self.project.root, **options)

    def evaluate(self, *logs, **options):
        return darwo.evaluate(pd.concat(logs), project=self.project.root, **options)
