import json
import os
import signal

from darwo.cli import steer
from tests.training.steering.market import SHOCK, Market


def test_exit_codes_say_whether_the_data_allowed_a_step(project, cli, tmp_path):
    market, at = Market(project), ("--project", project.root)
    paths = [tmp_path / "a.parquet", tmp_path / "b.csv"]
    market.serve(0, SHOCK, size=300).to_parquet(paths[0])
    market.serve(1, SHOCK, size=300).to_csv(paths[1], index=False)

    thin = cli("steer", paths[0], *at)
    assert (thin.returncode, "Nothing changed" in thin.stdout) == (1, True)
    both = cli("steer", *paths, *at, "--json")
    assert (both.returncode, json.loads(both.stdout)["champion"]) == (0, "2")
    again = cli("steer", *paths, *at)
    assert (again.returncode, market.champion) == (0, "2")
    assert "--every has 'soon'" in cli("steer", *paths, *at, "--every", "soon").stderr


def test_every_outlasts_a_failure_and_ends_on_sigterm(project, cli, tmp_path, monkeypatch):
    market, path, handler = (
        Market(project),
        tmp_path / "log.parquet",
        signal.getsignal(signal.SIGTERM),
    )
    events = iter(
        [
            lambda: market.serve(0, SHOCK, size=600).to_parquet(path),
            lambda: None,
            lambda: os.kill(os.getpid(), signal.SIGTERM),
        ]
    )
    monkeypatch.setattr(steer, "sleep", lambda seconds: next(events)())
    done = cli("steer", path, "--every", "1h", "--json", "--project", project.root)
    signal.signal(signal.SIGTERM, handler)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert [line.get("status", "error") for line in lines] == ["error", "steered", "repeat"]
