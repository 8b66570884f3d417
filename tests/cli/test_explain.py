import json
from xml.etree import ElementTree

import pyarrow as pa
import pytest

import darwo
from darwo.ranking.model import Rule
from darwo.registry.models import Registry
from darwo.simulation.traffic import simulate
from tests.projects import plain_model, register
from tests.report.logs import market

AWKWARD = "$x^$ [b]<b>"


@pytest.fixture
def log(tmp_path):
    rows = pa.concat_tables(simulate(3)).to_pandas().replace({"s0-1": AWKWARD, "s0-2": "007"})
    rows.to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def test_with_no_model_it_explains_the_papers_search_and_stores_nothing(cli, log, tmp_path):
    result = cli("explain", log, AWKWARD, "--plot", tmp_path / "plot.svg", "--project", tmp_path)
    assert "no model yet" in result.stdout
    assert AWKWARD in result.stdout
    assert AWKWARD in "".join(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())
    assert not (tmp_path / ".darwo").exists()


def test_a_dataframes_logged_slate_is_shown_with_the_ranking_found_in_it(tmp_path):
    rows = market(200, placements={"item page": (6, 0.25), "search": (3, 0.6)})
    (tmp_path / "darwo.toml").write_text('currency = "SEK"')
    found = darwo.explain(rows, 199, project=tmp_path)
    shown = rows[rows.impression_id == 199].dropna().sort_values("position").item_id.astype(str)
    assert found.to_dict()["logged_slate"] == shown.tolist()
    assert (found.slots, found.current_weight, found.logged.current) == (3, 0.6, True)
    assert found.to_frame().logged.sum() == 1
    assert "SEK" in repr(found)


def test_it_uses_the_champion_unless_told_otherwise(cli, log, project):
    for weight in (1.0, 2.0):
        register(project, plain_model(Rule(0.1, fixed_weight=weight)))

    def weight(*options):
        result = cli("explain", log, "007", *options, "--project", project.root, "--json")
        return json.loads(result.stdout)["weight"]

    assert weight() == 2
    Registry(project).crown("1")
    assert (weight(), weight("--model", "challenger")) == (1, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["7"], "has no impression '7'"),
        (["007", "--plot", "plot.gif"], ".png"),
        (["007", "--model", "champion"], "darwo train"),
    ],
)
def test_bad_arguments_are_named(cli, log, tmp_path, arguments, cause):
    result = cli("explain", log, *arguments, "--project", tmp_path)
    assert result.returncode == 2
    assert cause in result.stderr
