import os
import re
import subprocess
import sys

BUILD = """
import os, sys, darwo

folder = os.getcwd()
names = {"BENTOML_DO_NOT_TRACK", "MLFLOW_HTTP_REQUEST_TIMEOUT"}
for name in names:
    os.environ.pop(name, None)
built = darwo.build(project=sys.argv[1])
assert os.getcwd() == folder
assert not names & os.environ.keys()
assert built.to_frame()["tag"].tolist() == [built.tag]
print(built)
"""


def test_no_champion_says_how_to_make_one(cli, tmp_path):
    result = cli("build", "--project", tmp_path)
    assert result.returncode == 2
    assert "darwo promote" in result.stderr


def test_python_builds_a_bento_and_leaves_its_process_as_it_was(trained_project, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", BUILD, str(trained_project.root)],
        env=os.environ | {"BENTOML_HOME": str(tmp_path / "home")},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert re.match(r"Built darwo:\w+\. It serves version 1\.", done.stdout)
