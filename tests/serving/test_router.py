import logging
from collections import Counter

import pytest
from msgspec.structs import replace
from scipy import stats

from darwo import InputError
from darwo.ranking.model import Strip
from darwo.serving.routing.router import MAX_STRANGE_PLACEMENTS, Router
from darwo.serving.routing.table import Route, RoutingTable
from tests.projects import plain_model

UNITS = [str(unit) for unit in range(20_000)]


def routing(experiment, **shares):
    arms = tuple(Route("1", plain_model(), arm, share) for arm, share in shares.items())
    return RoutingTable(Route("1", plain_model()), experiment, arms)


def arms(experiment, **shares):
    split = Router(routing(experiment, **shares))
    return [split.arm_of(unit).name for unit in UNITS]


def test_arms_get_their_shares_and_the_rest_stay_out():
    counts = Counter(arms("test", a=0.1, b=0.3))
    assert stats.chisquare([counts["a"], counts["b"], counts[None]], [2000, 6000, 12_000])[1] > 0.01


def test_assignment_never_changes():
    # From `printf 'test\n0' | b2sum -l 64` and so on: below 8 in the first digit is arm a.
    assert "".join(arms("test", a=0.5, b=0.5)[:8]) == "baabbbbb"


def test_a_new_experiment_is_independent_of_the_last():
    table = stats.contingency.crosstab(arms("one", a=0.5, b=0.5), arms("two", a=0.5, b=0.5))
    assert stats.chi2_contingency(table.count).pvalue > 0.01


def test_raising_the_first_share_keeps_its_units():
    pairs = zip(arms("test", a=0.1, b=0.9), arms("test", a=0.5, b=0.5), strict=True)
    assert ("a", "b") not in set(pairs)


def test_a_holdback_takes_its_units_evenly_from_the_arms_and_moves_no_others():
    held = Route("1", plain_model(), "holdback", 0.2, today=True)
    table = replace(routing("test", a=0.3, b=0.7), holdback=held, holdback_experiment="holdback")
    beside, alone = Router(table), arms("test", a=0.3, b=0.7)
    counts = Counter(zip(alone, (beside.arm_of(unit).name for unit in UNITS), strict=True))
    pairs = [("a", "a"), ("a", "holdback"), ("b", "b"), ("b", "holdback")]
    assert sorted(counts) == pairs
    assert stats.chisquare([counts[pair] for pair in pairs], [4800, 1200, 11_200, 2800])[1] > 0.01


def test_a_request_with_no_unit_is_in_no_arm():
    assert Router(routing("test", a=1.0)).arm_of("").name is None


def test_a_newer_routing_is_refused(tmp_path):
    RoutingTable(Route("1", plain_model()), format_version=3).write(tmp_path / "lineup.json")
    with pytest.raises(InputError, match="newer darwo"):
        RoutingTable.read(tmp_path / "lineup.json")


def test_a_misspelt_placement_is_reported_once_and_a_flood_of_them_is_not(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("darwo.serving"), "propagate", True)
    model = plain_model(strips={"search": Strip((1.0,), 0.6)})
    arm = Router(RoutingTable(Route("1", model))).champion
    for placement in ("search", "", "serch\x1b", "serch\x1b"):
        labels = arm.labels(placement, "")
    assert labels == ("1", "", "(other)", "")
    [message] = caplog.messages
    assert message.startswith(r"The placement 'serch\x1b' is none of the model's ('search')")

    for number in range(1000):
        arm.labels(str(number), "")
    assert len(caplog.messages) == MAX_STRANGE_PLACEMENTS
