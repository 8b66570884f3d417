"""A bento, away from the project that built it."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from darwo.registry.models import HOLD_TAG, Registry
from tests.serving.harness import answer_on, bentoml_serve, connect, copy_of, head, impression


def run(home, *command):
    done = subprocess.run(
        [sys.executable, "-m", *map(str, command)],
        env=os.environ | {"BENTOML_HOME": str(home)},
        cwd=home.parent,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def exported(project, folder):
    built = run(folder / "first", "darwo", "build", "--project", project.root, "--json")
    assert built.stderr == "Building the bento...\n"
    result = json.loads(built.stdout)
    run(folder / "first", "bentoml", "export", result["tag"], folder / "darwo.bento")
    return result, folder / "darwo.bento"


def test_imported_elsewhere_and_read_only_it_gives_the_same_answers(
    trained, service, seeds, tmp_path
):
    project = copy_of(trained, tmp_path / "project", "[serving]\nfeature_timeout_seconds = 30")
    built, archive = exported(project, tmp_path)
    assert f"{HOLD_TAG}bento" not in Registry(project).tags(), "it has its own histories"
    shutil.rmtree(project.root)
    shutil.rmtree(tmp_path / "first")
    home = tmp_path / "second"
    run(home, "bentoml", "import", archive)
    subprocess.run(["chmod", "-R", "a-w", home / "bentos"], check=True)
    try:
        nowhere = str(home / "bentos")
        with bentoml_serve(home, built["tag"], HOME=nowhere, NUMBA_CACHE_DIR=nowhere) as bento:
            for seed, page in enumerate(seeds):
                for path, body in (("/rerank", impression(seed)), ("/weight", page)):
                    assert bento.ask(path, body) == service.ask(path, body)
            assert bento.metric("darwo_decisions_total") == 2 * len(seeds)
            assert bento.post("/livez", content=b" " * (8 * 2**20 + 1)).status_code == 413
            with connect(bento) as connection:
                connection.sendall(head("GET", "/livez", "Cookie: " + "x" * 2**16))
                assert answer_on(connection)[0] == 431
    finally:
        subprocess.run(["chmod", "-R", "u+w", home / "bentos"], check=True)


def test_it_holds_darwo_and_the_feature_definitions_and_no_password(trained, tmp_path):
    project = copy_of(trained, tmp_path / "project")
    (project.root / "feature_store.yaml").write_text(
        "project: shop\nregistry: postgresql://feast:hunter2a@127.0.0.1/feast\n"
        "online_store: {type: redis, connection_string: '127.0.0.1:1,password=hunter2b'}"
    )
    built, archive = exported(project, tmp_path)
    assert built["variables"] == ["DARWO_ONLINE_STORE_PASSWORD"]
    assert json.loads(Registry(project).tags()[f"{HOLD_TAG}bento"]) == [built["version"]]
    with tarfile.open(archive) as bento:
        files = {
            os.path.normpath(m.name).lstrip("/"): bento.extractfile(m).read()
            for m in bento
            if m.isfile()
        }
    assert {"src/definitions.py", "src/darwo/serving/service.py"} <= files.keys()
    assert b"\nnumba==" in files["env/python/requirements.txt"]
    assert [name for name, content in files.items() if b"hunter2" in content] == []


def test_plain_bentoml_build_makes_no_bento_and_names_the_remedy(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "bentoml", "build"],
        env=os.environ | {"BENTOML_HOME": str(tmp_path)},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "`darwo build`" in done.stderr) == (1, True)
    assert "Traceback" not in done.stderr
    assert list(tmp_path.glob("bentos/*")) == []
