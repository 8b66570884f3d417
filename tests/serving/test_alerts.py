"""The manual's Prometheus rules, under promtool."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

PAGE = Path(__file__).parents[2] / "docs" / "rollouts.md"
[RULES] = re.findall(r"^```yaml\n(.*?)^```", PAGE.read_text(), re.M | re.S)
SOUND = {"ad_revenue": 8, "purchases": -0.3, "total_revenue": 0.2, "gmv": -4}


def traffic(marketplace, per_minute=100, arm="", version="1", **later):
    """Seven sound hours, and then three with these lifts in percent."""
    labels = f'model_version="{version}",arm="{arm}",marketplace="{marketplace}"'
    yield f"darwo_impressions_total{{{labels}}}", f"0+{per_minute}x600"
    for name, lift in SOUND.items():
        before, after = 100 + lift, 100 + later.get(name, lift)
        series = f"darwo_expected_{name}_total{{{labels},ranking="
        yield series + '"today"}', "0+100x600"
        yield series + '"served"}', f"0+{before}x419 {420 * before}+{after}x180"


CASES = [
    ([*traffic("US")], []),
    ([*traffic("US"), *traffic("DE", purchases=-12)], ["DarwoLosesPurchases"]),
    ([*traffic("DE", total_revenue=-4, gmv=-25)], ["DarwoLosesTotalRevenue", "DarwoLosesGmv"]),
    ([*traffic("DE", ad_revenue=-20)], ["DarwoLosesAdRevenue"]),
    ([*traffic("DE", per_minute=2, purchases=-12)], []),
    ([*traffic("DE", arm="shadow", purchases=-12)], []),
    ([('darwo_dropped_rows_total{sink="decision log"}', "0x595 7x5")], ["DarwoDropsRows"]),
    (
        [
            ('darwo_degraded_total{endpoint="/weight"}', "0+5x600"),
            ('darwo_decisions_total{endpoint="/weight"}', "0+100x600"),
        ],
        ["DarwoIsDegraded"],
    ),
]


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_each_alert_fires_on_its_fault_and_on_nothing_else(tmp_path):
    def firing(time, alerts):
        samples = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
        query = 'count by (alertname) (ALERTS{alertstate="firing", marketplace!="US"})'
        return {"expr": query, "eval_time": time, "exp_samples": samples}

    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series],
            "promql_expr_test": [
                firing("600m", alerts),
                {"expr": 'ALERTS{marketplace="US"}', "eval_time": "600m", "exp_samples": []},
            ],
        }
        for series, alerts in CASES
    ]
    suite = {"rule_files": ["rules.yml"], "evaluation_interval": "5m", "tests": tests}
    (tmp_path / "rules.yml").write_text(RULES)
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(suite))
    for command in ("check rules --lint-fatal rules.yml", "test rules tests.yml"):
        done = subprocess.run(
            ["promtool", *command.split()], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
