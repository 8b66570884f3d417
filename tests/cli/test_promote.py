import json

from darwo.ranking.model import Rule
from tests.projects import plain_model, register


def test_a_refusal_exits_1_with_the_reason(cli, project):
    register(project, plain_model(Rule(0.1, fixed_weight=7)))
    refused = cli("promote", "--project", project.root)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "lower bound of purchases" in refused.stderr

    forced = cli("promote", 1, "--force", "--project", project.root, "--json")
    assert json.loads(forced.stdout)["champion"] == "1"


def test_nothing_to_promote_exits_2_and_creates_nothing(cli, tmp_path):
    ended = cli("promote", "--project", tmp_path)
    assert ended.returncode == 2
    assert "darwo train" in ended.stderr
    assert not list(tmp_path.iterdir())
