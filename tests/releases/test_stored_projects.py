"""What each release stored still opens, and answers as it did then.

A release's folder holds a project that it wrote from a simulated log, and the answers that it
gave. The project has a `learned` model (version 1) and a `bonus` champion (2) with their /weight
predictors and histories, a study with a pending arm, a decision log and settings.
"""

import json
import shutil
import tarfile
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

import darwo
from darwo.project import Project
from tests.serving.harness import darwo_serve, eventually

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def stored(release, tmp_path):
    with tarfile.open(release / "project.tar.xz") as archive:
        archive.extractall(tmp_path / "project", filter="data")
    return Project.open(tmp_path / "project")


@pytest.fixture
def then(release):
    return json.loads((release / "answers.json").read_text())


def assert_holds(now, then):
    """Later releases may add fields. The tuner sums in single precision, in any order."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_holds(now[name], value)
    elif isinstance(then, list):
        for one, value in zip(now, then, strict=True):
            assert_holds(one, value)
    else:
        assert now == (pytest.approx(then, rel=1e-6) if isinstance(then, float) else then)


def answer_of(cli, project, *command):
    done = cli(*command, "--project", project.root, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_settings_read_as_they_did(stored, then):
    assert stored.settings.model_dump(exclude_unset=True) == then["settings"]


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_model_decides_in_python_as_it_did(stored, then, version):
    ranker = darwo.load(version, stored.root)
    answers = then["versions"][version]["rerank"]
    for request, answer in zip(then["requests"]["rerank"], answers, strict=True):
        decision = ranker.rerank(request)
        assert_holds({name: getattr(decision, name) for name in answer}, answer)


def test_the_service_answers_as_it_did_before_and_after_a_rollback(stored, then, cli, tmp_path):
    def assert_serves(version):
        for endpoint, requests in then["requests"].items():
            answers = [client.ask(f"/{endpoint}", request) for request in requests]
            assert_holds(answers, then["versions"][version][endpoint])

    with darwo_serve(stored, errors=tmp_path / "errors") as served:
        client = served.client
        assert_serves("2")
        assert answer_of(cli, stored, "rollback")["champion"] == "1"
        eventually(lambda: client.ask("/weight", {})["model_version"] == "1")
        assert_serves("1")


def test_the_study_keeps_its_arms_its_advice_and_each_units_arm(stored, then, cli, tmp_path):
    assert_holds(answer_of(cli, stored, "tune", "status"), then["study"])
    with darwo_serve(stored, "--study", "filter", errors=tmp_path / "errors") as served:
        answers = [served.client.ask("/rerank", body) for body in then["requests"]["rerank"]]
    assert_holds(answers, then["study_decisions"])


def test_the_decision_log_is_still_an_impression_log(stored, then, cli, tmp_path):
    log, out = (
        shutil.copytree(stored.root / "decisions", tmp_path / "log"),
        tmp_path / "out.parquet",
    )
    settings = stored.root / "darwo.toml"
    settings.write_text(settings.read_text().replace('columns.ptr = "p_sale"', ""))
    answer_of(cli, stored, "score", log, "--out", out)
    scored = pd.read_parquet(out).set_index("impression_id")
    for request, answer in zip(
        then["requests"]["rerank"], then["versions"]["2"]["rerank"], strict=True
    ):
        assert list(scored.slate[request["impression_id"]]) == answer["slate"]


def test_a_stored_version_can_be_shown_and_promoted(stored, cli):
    status = answer_of(cli, stored, "status")
    assert (status["champion"], status["previous_champion"]) == ("2", "1")
    assert answer_of(cli, stored, "promote", "1")["champion"] == "1"


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("darwo", "ArmResult DarwoError Decision InputError Ranker Tuner"),
        ("darwo", "best_weight kl_divergence load"),
        ("darwo.training.afa.paper", "PaperMethod"),
        ("darwo.training.afa.figure", "draw_round"),
        ("darwo.serving.service", "Darwo"),
        ("darwo.registry.stored", "_load_pyfunc"),
    ],
)
def test_the_released_import_paths_work(module, names):
    assert all(hasattr(import_module(module), name) for name in names.split())
