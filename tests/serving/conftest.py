import pyarrow.parquet as pq
import pytest

import darwo
from darwo.project import Project
from tests.serving.harness import copy_of, serving


@pytest.fixture(scope="session")
def trained(trained_folder):
    """A project whose version 1 is the champion. Copy it before you change it."""
    return Project.open(trained_folder)


@pytest.fixture(scope="session")
def ranker(trained):
    return darwo.load(project=trained.root)


@pytest.fixture(scope="session")
def seeds(trained):
    """Bodies for /weight whose seed items are in the online store."""
    names = ["marketplace", "category", "seed_item_id"]
    return pq.read_table(trained.root / "log.parquet", columns=names)[::20_000].to_pylist()


@pytest.fixture(scope="session")
def service(trained, tmp_path_factory):
    """For tests that leave it as they found it."""
    settings = "[serving]\nfeature_timeout_seconds = 30\nmax_in_flight = 8"
    with serving(copy_of(trained, tmp_path_factory.mktemp("served"), settings)) as client:
        yield client
