"""What the demo's models promise and what they deliver, since a simulation knows the truth."""

from msgspec.structs import replace

from darwo.evaluation.baseline import Baseline
from darwo.evaluation.lifts import Change
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Model
from darwo.settings.schema import Settings
from darwo.simulation.scenarios import Scenario
from darwo.training.fit import fit_model
from darwo.training.problem import Problem


def promised_and_true(
    corrected: Model, log: Impressions, scenario: Scenario, settings: Settings
) -> dict[str, Change]:
    """On the log's later part, beside a model that takes ptr on trust."""
    split = round(len(log) * (1 - settings.holdout_share))
    earlier, later = log.part(slice(split)), log.part(slice(split, None))
    today = replace(corrected.todays_ranking(), correction=None)
    models = {
        "Trusting ptr": fit_model(Problem(earlier, settings, today), "priced"),
        "Corrected": corrected,
    }
    truth = Baseline(today, scenario.in_truth(later))
    changes: dict[str, Change] = {}
    for name, model in models.items():
        believed = Baseline(model, later)
        slates = believed.decide(model).slate
        changes |= {
            f"{name}: promised": believed.change(slates),
            f"{name}: true": truth.change(slates),
        }
    return changes
