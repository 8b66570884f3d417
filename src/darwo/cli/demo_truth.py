"""The correction at work: what models promise and what they deliver, where the truth is known."""

import pyarrow as pa
from msgspec.structs import replace

from darwo.evaluation.baseline import Baseline
from darwo.evaluation.lifts import Change
from darwo.settings.schema import Settings
from darwo.simulation.scenarios import Scenario
from darwo.simulation.traffic import simulate
from darwo.training.dataset import load_dataset
from darwo.training.fit import fit_model
from darwo.training.problem import Problem

IMPRESSIONS = 20_000


def promised_and_true() -> dict[str, Change]:
    """On later impressions of a market where high ad rates go with weak items."""
    scenario, settings = Scenario(ptr_error="adverse"), Settings()
    log = pa.concat_tables(simulate(IMPRESSIONS, market="long-tail", scenario=scenario))
    dataset = load_dataset(log, settings)
    trusting = replace(dataset.baseline, correction=None)
    truth = Baseline(trusting, scenario.in_truth(dataset.holdout))
    changes: dict[str, Change] = {}
    for name, today in (("Trusting ptr", trusting), ("Corrected", dataset.baseline)):
        model = fit_model(Problem(dataset.fit, settings, today), "priced")
        believed = Baseline(model, dataset.holdout)
        slates = believed.decide(model).slate
        changes[f"{name}: promised"] = believed.change(slates)
        changes[f"{name}: true"] = truth.change(slates)
    return changes
