from pathlib import Path

import pandas as pd
import pytest

from darwo.report.shipping import Shipping


@pytest.mark.parametrize(
    ("log", "options", "command"),
    [
        (
            ["-a.csv", Path("b c.csv")],
            {"max_gmv_loss": "unset", "since": None, "outcomes": "o.csv"},
            "darwo train ./-a.csv 'b c.csv' --policy bonus --max-gmv-loss unset --outcomes o.csv"
            " && darwo promote",
        ),
        (
            "a.csv",
            {"outcomes": pd.DataFrame(), "project": Path("ads")},
            "darwo.train('a.csv', policy='bonus', outcomes=outcomes, project='ads'); "
            "darwo.promote(project='ads')",
        ),
    ],
)
def test_the_command_carries_what_was_compared(log, options, command):
    assert Shipping(log, options).command("bonus") == command


def test_a_urls_secrets_stay_out_of_the_command():
    command = Shipping("s3://ann:hunter2@logs/log.csv?signature=hunter2").command("bonus")
    assert "log.csv" in command
    assert "hunter2" not in command
