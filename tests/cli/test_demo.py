import json
import os
import subprocess
import sys


def test_the_demo_ends_with_a_decision_and_touches_nothing_else(tmp_path):
    (tmp_path / "darwo-demo").mkdir()
    theirs = {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/theirs.db"}
    command = [sys.executable, "-m", "darwo", "demo", "--json"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | theirs, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    assert printed["evaluation"]["ad_revenue"]["low"] > 0
    true = {name: one["purchases"]["value"] for name, one in printed["promised_and_true"].items()}
    assert true["Trusting ptr: true"] < min(-1.5, true["Corrected: true"] - 1)
    assert (len(printed["decision"]["slate"]), printed["decision"]["model_version"]) == (6, "1")
    assert sorted(os.listdir(tmp_path)) == ["darwo-demo", "darwo-demo-2"]
    assert all(line.endswith("...") for line in done.stderr.splitlines())
