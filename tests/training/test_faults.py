"""Real trainings, in processes of their own, that are stopped, starved or run side by side."""

import json
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
from pkgutil import resolve_name

import pytest

from darwo.cli.app import main
from darwo.health import examine
from darwo.project import Project
from darwo.registry.models import Registry
from darwo.registry.promotion import promote
from darwo.simulation.traffic import simulate
from darwo.tables.write import write_table

PRELOADED = [
    "darwo.training.train",
    "darwo.feature_repo.publish",
    "feast.infra.offline_stores.duckdb",
    "ibis.backends.duckdb",
    "mlflow.pyfunc",
    "mlflow.store.tracking.sqlalchemy_store",
]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Starts `darwo train`, forked from a process that has already imported the frameworks."""
    log = tmp_path_factory.mktemp("log") / "log.parquet"
    write_table(log, simulate(700, seed=1))
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)

    def start(project, **fault):
        arguments = ["train", str(log), "--policy", "priced", "--project", str(project.root)]
        process = context.Process(target=run_command, args=(arguments,), kwargs=fault)
        process.start()
        return process

    return start


def run_command(arguments, after=None, sent=None, file_limit=None):
    if after:
        owner, _, name = after.rpartition(".")
        real = getattr(resolve_name(owner), name)

        def then_signal(*args, **kwargs):
            real(*args, **kwargs)
            os.kill(os.getpid(), sent)

        setattr(resolve_name(owner), name, then_signal)
    if file_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["darwo", *arguments]
    main()


def ended(process):
    process.join(300)
    process.kill()
    return process.exitcode


def assert_sound(project):
    assert [finding for finding in examine(project) if finding.status != "ok"] == []


def test_the_champion_and_the_stores_outlive_one_failed_training_after_another(
    start, trained_project
):
    faults = [
        ({"after": "feast.infra.registry.file:FileRegistryStore._write_registry"}, signal.SIGINT),
        ({"after": "darwo.feature_repo.publish.refuse_to_overwrite"}, signal.SIGKILL),
        ({"after": "darwo.feature_repo.connection:StoreConnection.write"}, signal.SIGKILL),
        ({"after": "mlflow:MlflowClient.create_model_version"}, signal.SIGKILL),
        ({"file_limit": 1_000_000}, None),
    ]
    for fault, sent in faults:
        expected = {signal.SIGINT: 130, signal.SIGKILL: -9, None: 2}[sent]
        assert ended(start(trained_project, sent=sent, **fault)) == expected
        assert Registry(trained_project).aliases() == {"champion": "1", "challenger": "1"}
        assert_sound(trained_project)

    assert ended(start(trained_project)) == 0
    assert promote(trained_project, force=True).previous == "1"
    assert not list(trained_project.state.glob(".*")), "drafts were left behind"


def test_two_first_trainings_at_once_after_a_kill_while_creating_the_database(start, tmp_path):
    project = Project.open(tmp_path)
    half_made = "mlflow.store.db.utils:InitialBase.metadata.create_all"
    assert ended(start(project, after=half_made, sent=signal.SIGKILL)) == -9

    assert list(map(ended, [start(project), start(project)])) == [0, 0]
    assert [promote(project, version, force=True).champion for version in "12"] == ["1", "2"]
    assert_sound(project)


def test_a_read_only_copy_is_read_without_its_original(trained_project, tmp_path):
    folder = shutil.move(trained_project.root, tmp_path / "read-only")
    # The copy's records still name the shared project, which must play no part.
    stored = next(folder.rglob("model.json"))
    stored.write_text(stored.read_text().replace('"learned"', '"copied"'))
    command = [sys.executable, "-m", "darwo", "doctor", "--json", "--project", folder]
    if os.getuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root ignores permissions, and setpriv is not installed")
        command = ["setpriv", "--bounding-set=-dac_override", *command]
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    try:
        report = json.loads(subprocess.run(command, capture_output=True).stdout)
    finally:
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    found = {check["check"]: check["detail"] for check in report["checks"]}
    assert report["ok"]
    assert "read-only" in found["folder"]
    assert "(copied) loads and runs" in found["champion"]
    assert "It answers" in found["online store"]
