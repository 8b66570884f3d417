"""Projects with models in them."""

import shutil
from functools import cache

import pyarrow as pa
import pytest

from darwo.evaluation.judging import evaluate
from darwo.project import Project
from darwo.ranking.model import Goal, Model, Placement, Rule, WeightOnly
from darwo.registry.models import Registry
from darwo.settings.schema import Settings
from darwo.simulation.traffic import simulate
from darwo.tables.frame import impressions_from_frame
from darwo.tables.write import write_table

PLACEMENT = Placement((1.0, 0.63, 0.5, 0.43, 0.39, 0.36), 0.25, 0.0, 7.0, 0.13)


def plain_model(rule=None, **fields):
    """A model made without training. By default it keeps the current weight."""
    rule = rule or Rule(0.1, fixed_weight=0.25)
    given = {"placement": PLACEMENT, "goal": Goal(), "weight_only": WeightOnly(0.25)} | fields
    return Model(policy="fixed" if rule.fixed_weight else "priced", rule=rule, **given)


@cache
def simulated(impressions=300, seed=0):
    return impressions_from_frame(pa.concat_tables(simulate(impressions, seed)), Settings())


def register(project, model=None, holdout=None):
    """Register a model, judged on simulated impressions, as the challenger."""
    model, holdout = model or plain_model(), simulated() if holdout is None else holdout
    registry = Registry(project)
    with registry.tracking.run("test") as run:
        return registry.register(model, run, holdout, evaluate(model, holdout))


@pytest.fixture
def project(tmp_path, empty_folder):
    """A project with no model, whose MLflow database is copied rather than migrated afresh."""
    shutil.copytree(empty_folder, tmp_path / "project")
    return Project.open(tmp_path / "project")


@pytest.fixture
def trained_project(tmp_path, trained_folder):
    """Your own copy of `trained_folder`."""
    shutil.copytree(trained_folder, tmp_path / "trained")
    return Project.open(tmp_path / "trained")


@pytest.fixture(scope="session")
def trained_folder(tmp_path_factory):
    """A project trained once for all tests on its log.parquet, with version 1 as champion."""
    from darwo.training.train import train

    folder = tmp_path_factory.mktemp("trained")
    write_table(folder / "log.parquet", simulate(3000))
    project = Project.open(folder)
    train(project, str(folder / "log.parquet"))
    Registry(project).crown("1")
    return folder


@pytest.fixture(scope="session")
def empty_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty")
    assert Registry(Project.open(folder)).tracking.experiment_id
    return folder
