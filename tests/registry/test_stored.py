import asyncio
import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import mlflow
import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mlflow.pyfunc import scoring_server

import darwo
from darwo.project import Project
from darwo.ranking.decider import Decider
from darwo.ranking.model import Prices, Rule
from darwo.ranking.profile import profiles
from darwo.ranking.weight_only import WeightOnlyDecider
from darwo.registry.models import Registry
from darwo.registry.stored import BrokenModelError, decode_model, read_model, write_model
from darwo.settings.schema import Settings
from darwo.simulation.traffic import simulate
from darwo.tables.frame import impressions_from_frame
from tests.projects import plain_model, register

REQUIRED = ["impression_id", "item_id", "price", "ptr", "ad_rate"]


def variants(log):
    numbered = {name: log[name].factorize()[0] for name in ("impression_id", "item_id", "category")}
    yield log
    yield log[REQUIRED]
    yield log.assign(**numbered, price=log.price.round().astype("int64"))
    yield log.astype({"price": "float32", "ptr": "float32", "category": "category"})
    yield log.convert_dtypes().sample(frac=1, random_state=0)
    yield log.rename(columns={"ad_rate": "Ad Rate"}).assign(**{"Fee Rate": "2%", "extra": None})
    yield log.assign(**{" FEE-rate ": 0.4})
    yield log.head(0)


def test_plain_pyfunc_scores_as_the_ranker_does(project, monkeypatch):
    (project.root / "darwo.toml").write_text('[columns]\nptr = "p_sale"\n')
    project = Project.open(project.root)
    model = plain_model(Rule(0.1, Prices(1.0, 0.5)), quality_thresholds={"quality": 0.3})
    register(project)
    Registry(project).crown(register(project, model))
    ranker = darwo.load("champion", project=project.root)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Registry(project).tracking.uri)
    loaded = mlflow.pyfunc.load_model("models:/darwo@champion")

    for frame in variants(pa.concat_tables(simulate(20)).to_pandas()):
        frame = frame.rename(columns={"ptr": "p_sale"})
        scored = loaded.predict(frame)
        pd.testing.assert_frame_equal(scored, ranker.score(frame))
        assert list(scored.model_version) == ["2"] * frame.impression_id.nunique()

    signature = loaded.metadata.signature
    assert signature.outputs.input_names() == list(scored.columns)
    assert "p_sale" in loaded.metadata.metadata["input_columns"]
    with pytest.raises(darwo.InputError, match="price"):
        loaded.predict(frame.drop(columns="price"))


def test_a_model_stored_in_format_1_gives_the_answers_that_it_gave_then():
    """If this fails, models in users' registries have changed meaning: raise the format."""
    folder = Path(__file__).with_name("format_1")
    answers, log = (
        json.loads((folder / "answers.json").read_text()),
        pd.read_csv(folder / "log.csv"),
    )
    scored = mlflow.pyfunc.load_model(str(folder)).predict(log)
    assert list(map(list, scored.slate)) == answers["slates"]

    model, impressions = read_model(folder), impressions_from_frame(log, Settings())
    proposals = Decider(model).decide_many(impressions).proposal
    assert proposals == pytest.approx(answers["proposals"], abs=1e-5)
    histories = [np.append(profile, [5, 0]) for profile in profiles(impressions, model.placement)]
    weights = [WeightOnlyDecider(model).weigh(None, history, None).weight for history in histories]
    assert weights == pytest.approx(answers["weights_without_candidates"], abs=1e-5)


def test_a_newer_format_is_refused():
    newer = msgspec.json.encode({"format_version": 3, "anything": []})
    with pytest.raises(BrokenModelError, match=r"format 3.*Upgrade darwo"):
        decode_model(newer)


def test_the_current_folders_files_stay_out_of_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("uv.lock", "pyproject.toml"):
        (tmp_path / name).touch()
    write_model(tmp_path / "model", plain_model(), Settings())
    assert not (tmp_path / "model" / "uv.lock").exists()


def test_the_model_brings_its_code_and_asks_for_no_package_named_darwo(tmp_path):
    model, log = plain_model(Rule(0.1, Prices(1.0, 0.5))), pa.concat_tables(simulate(5))
    write_model(tmp_path / "model", model, Settings())
    pq.write_table(log, tmp_path / "log.parquet")
    for name in ("requirements.txt", "conda.yaml", "python_env.yaml"):
        assert "darwo" not in (tmp_path / "model" / name).read_text()

    # The same packages, without the files that make darwo importable.
    (tmp_path / "site").mkdir()
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "darwo" not in package.name:
            (tmp_path / "site" / package.name).symlink_to(package)
    script = (
        "import sys; sys.path.append('site'); import mlflow.pyfunc, pandas as pd\n"
        "scored = mlflow.pyfunc.load_model('model').predict(pd.read_parquet('log.parquet'))\n"
        "assert 'darwo.zip' in sys.modules['darwo'].__file__\n"
        "assert not {'bentoml', 'feast', 'matplotlib', 'xgboost'} & sys.modules.keys()\n"
        "print(scored.weight.tolist())"
    )
    command = [sys.executable, "-I", "-S", "-c", script]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    ours = mlflow.pyfunc.load_model(str(tmp_path / "model")).predict(log.to_pandas())
    assert json.loads(ended.stdout) == ours.weight.tolist()


def test_mlflows_server_takes_each_of_its_forms(tmp_path):
    write_model(tmp_path / "model", plain_model(Rule(0.1, Prices(1.0, 0.5))), Settings())
    model = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    log = pa.concat_tables(simulate(5)).to_pandas()[REQUIRED].assign(**{"Fee Rate": 0.02})
    log["item_id"] = [f"00{number}" for number in range(len(log))]
    expected = list(map(list, model.predict(log).slate))
    forms = [
        {"json": {"dataframe_split": log.to_dict("split")}},
        {"json": {"dataframe_split": log.to_dict("split", index=False)}},
        {"json": {"dataframe_records": log.to_dict("records")}},
        {"json": {"inputs": log.to_dict("list")}},
        {"json": {"inputs": log.to_dict("records")}},
        {"json": {"instances": log.to_dict("records")}},
    ]
    server = httpx.ASGITransport(scoring_server.init(model))
    client = httpx.AsyncClient(transport=server, base_url="http://127.0.0.1")
    for form in forms:
        answer = asyncio.run(client.post("/invocations", **form))
        assert answer.is_success, answer.text
        assert [row["slate"] for row in answer.json()["predictions"]] == expected

    as_csv = log.assign(item_id="i" + log.item_id).to_csv(index=False)
    sent = client.post("/invocations", content=as_csv, headers={"content-type": "text/csv"})
    slates = [row["slate"] for row in asyncio.run(sent).json()["predictions"]]
    assert slates == [[f"i{item}" for item in slate] for slate in expected]
