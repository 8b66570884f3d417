import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from threading import Barrier

import mlflow
import numpy as np
import pyarrow as pa
import pytest

from darwo.errors import InputError, StoreError
from darwo.project import Project
from darwo.ranking.model import Rule
from darwo.registry import embedded, holdout
from darwo.registry.models import Registry
from darwo.registry.promotion import promote, rollback
from darwo.registry.stored import BrokenModelError
from darwo.settings.schema import Settings
from tests.projects import plain_model, register, simulated
from tests.servers import GuardedMLflow


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_reading_an_empty_project_creates_nothing(tmp_path):
    registry = Registry(Project.open(tmp_path))
    assert (registry.aliases(), registry.earlier_champions()) == ({}, [])
    for wanted in ("champion", "1"):
        with pytest.raises(InputError, match="darwo train"):
            registry.resolve(wanted)
    assert not list(tmp_path.iterdir())


def test_versions_and_aliases_resolve(project):
    second = plain_model(Rule(0.2))
    assert [register(project), register(project, second)] == ["1", "2"]
    registry = Registry(project)
    assert [registry.resolve(name) for name in ("challenger", "@challenger", 1, "01")] == [*"2211"]
    assert registry.load("2") == second
    for unknown in ("3", "0", "-1", "9" * 30, "²", "x' OR 1=1", ""):
        with pytest.raises(InputError, match=r"It has challenger \(version 2\)"):
            registry.resolve(unknown)


def test_the_embedded_database_reads_as_mlflow_reads_it(project, tmp_path, monkeypatch):
    for _ in range(4):
        Registry(project).crown(register(project))
    register(Project(project.root, Settings(model_name="Darwo")))
    direct = Registry(project)
    direct.tracking.client.delete_model_version("darwo", "3")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", direct.tracking.uri)
    by_mlflow = Registry(Project.open(tmp_path))

    assert direct.aliases() == by_mlflow.aliases() == {"champion": "4", "challenger": "4"}
    assert direct.earlier_champions() == by_mlflow.earlier_champions() == ["2", "1"]
    assert (direct.summary("1"), direct.load("1")) == (by_mlflow.summary("1"), by_mlflow.load("1"))


def test_the_holdout_comes_back_as_an_even_sample_outside_the_model(project, monkeypatch, tmp_path):
    plain = simulated()
    whole = replace(
        plain,
        sample_weight=np.arange(len(plain)) + 1.0,
        model_version=pa.array(["", "3"] * (len(plain) // 2)),
        position=np.where(plain.ptr > 0.02, 1.0, np.nan),
    )
    monkeypatch.setattr(holdout, "MAX_CANDIDATES", int(whole.offsets[-1] * 0.4))
    registry = Registry(project)
    kept = registry.holdout(register(project, holdout=whole))
    expected = whole.take(np.arange(0, len(whole), 3))
    for name in (field.name for field in fields(kept)[:-1]):
        if name.endswith("_id"):
            real = set(getattr(whole, name).to_pylist()) - {""}
            assert real.isdisjoint(getattr(kept, name).to_pylist())
        else:
            np.testing.assert_array_equal(getattr(kept, name), getattr(expected, name))
    np.testing.assert_array_equal(kept.item_order(), expected.item_order())

    (tmp_path / "model").mkdir()
    registry.download("1", tmp_path / "model")
    assert {path.suffix for path in files(tmp_path / "model")} == {
        "",
        ".json",
        ".py",
        ".txt",
        ".yaml",
        ".zip",
    }


def test_a_foreign_model_of_the_same_name_is_not_touched(project):
    client = Registry(project).tracking.client
    client.create_registered_model("darwo")
    for act in (register, promote, rollback):
        with pytest.raises(InputError, match="model_name"):
            act(project)
    assert register(Project(project.root, Settings(model_name="ads"))) == "1"
    theirs = client.get_registered_model("darwo")
    assert (theirs.tags, theirs.aliases, theirs.latest_versions) == ({}, {}, [])


@pytest.mark.parametrize("step", ["create_model_version", "set_registered_model_alias"])
def test_an_interrupted_registration_leaves_the_aliases(step, project, monkeypatch):
    promote(project, register(project))

    def interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(mlflow.MlflowClient, step, interrupt)
        register(project)
    assert Registry(project).aliases() == {"champion": "1", "challenger": "1"}
    assert promote(project, register(project)).previous == "1"


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_project_stands_alone(carry, project, tmp_path, monkeypatch):
    promote(project, register(project))
    elsewhere = Project.open(carry(project.root, tmp_path / "50% off é [1]"))
    original = files(project.root)
    assert Registry(elsewhere).resolve("champion") == "1"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Registry(elsewhere).tracking.uri)
    assert mlflow.pyfunc.load_model("models:/darwo@champion").metadata.signature

    promote(elsewhere, register(elsewhere))
    rollback(elsewhere)
    assert files(project.root) == original
    shutil.rmtree(project.root, ignore_errors=True)
    assert len(Registry(elsewhere).holdout("1")) == len(simulated())


def test_a_folder_whose_name_reads_like_a_url(project, tmp_path):
    moved = Project.open(shutil.move(project.root, tmp_path / "a%41?b#c"))
    assert promote(moved, register(moved)).champion == "1"
    assert list(tmp_path.iterdir()) == [moved.root]


def test_a_tracking_server_on_postgresql(mlflow_server, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.uri)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    project = Project(tmp_path / "project", Settings(model_name="on-postgresql"))
    for _ in range(2):
        promote(project, register(project))
    assert rollback(project).champion == "1"
    # Feast makes a folder when it is first imported, and removes it on exit.
    left = [path.name for path in tmp_path.iterdir() if not path.match("feast_metrics_*")]
    assert set(left) <= {"project"}, "downloads were left behind"
    assert not (project.state / "mlflow.db").exists()
    assert mlflow.pyfunc.load_model("models:/on-postgresql@champion").metadata.signature

    registry = Registry(project)
    shutil.rmtree(next(mlflow_server.folder.glob(f"artifacts/*/{registry.summary('2')['run_id']}")))
    with pytest.raises(BrokenModelError):
        registry.load("2")
    with pytest.raises(BrokenModelError):
        registry.holdout("2")

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with mlflow_server.frozen(), pytest.raises(StoreError, match="timed out") as error:
        registry.load("1")
    assert not isinstance(error.value, BrokenModelError)


def test_many_who_create_the_champion_alias_at_once_all_succeed(project):
    version = register(project)
    registries, together = [Registry(project) for _ in range(6)], Barrier(6)

    def crown(registry):
        assert registry.tracking.client
        together.wait()
        registry.crown(version)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(crown, registries))
    assert Registry(project).resolve("champion") == version


def test_the_index_follows_changes_that_plain_mlflow_makes(project, monkeypatch):
    monkeypatch.setattr(embedded, "_INDEXED", 2)
    for _ in range(4):
        register(project)
    Registry(project).crown("1")
    assert set(Registry(project).tracking.embedded.index().versions) == {"1", "3", "4"}
    assert [Registry(project).has(version) for version in "01245"] == [0, 1, 1, 1, 0]

    plain = mlflow.MlflowClient(Registry(project).tracking.uri)
    for version in "2323":
        plain.set_registered_model_alias("darwo", "champion", version)
        assert Registry(project).resolve("champion") == version
    next(project.state.glob("index-*")).write_text("{")
    assert Registry(project).resolve("champion") == "3"


def test_a_moved_project_keeps_its_numbers_dates_and_tags(project, tmp_path):
    for _ in range(3):
        Registry(project).crown(register(project))
    Registry(project).tracking.client.delete_model_version("darwo", "2")
    before = Registry(project)
    recorded = before.aliases(), before.tags(), before.summary("1"), before.record("3").created_ms

    moved = Project.open(shutil.move(project.root, tmp_path / "moved"))
    after = Registry(moved)
    assert (
        after.aliases(),
        after.tags(),
        after.summary("1"),
        after.record("3").created_ms,
    ) == recorded
    assert after.record("1").source.startswith(moved.state.as_uri())
    assert (after.has("2"), register(moved)) == (False, "4")


def test_a_version_names_its_run_and_shares_its_code_with_the_one_before(project):
    registry = Registry(project)
    run_id = registry.summary([register(project), register(project)][1])["run_id"]
    assert registry.tracking.client.get_run(run_id).info.run_name == "test v2"
    first, second = project.state.rglob("darwo.zip")
    assert first.samefile(second)


def test_first_use_where_nobody_may_read_what_is_not_theirs(tmp_path, monkeypatch):
    pytest.importorskip("flask_wtf")
    project = Project.open(tmp_path / "project")
    with GuardedMLflow(tmp_path) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", server.password)
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", server.add_user("ads"))
        assert Registry(project).aliases() == {}
        assert Registry(project).load(register(project)) == plain_model()

        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", server.add_user("stranger"))
        with pytest.raises(InputError, match="right to read"):
            Registry(project).resolve("champion")
        with pytest.raises(InputError, match="may not read"):
            Registry(project).create()
