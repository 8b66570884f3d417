"""Draws docs/frontier.svg, the README's chart, from `darwo compare` on a simulated log."""

from pathlib import Path
from tempfile import TemporaryDirectory

from darwo.report import charts, wording
from darwo.report.comparison import Trial
from darwo.report.drawing import drawn
from darwo.report.report import build_report
from darwo.settings.schema import Settings
from darwo.simulation.traffic import simulate
from darwo.tables.write import write_table
from darwo.training.dataset import load_dataset

IMPRESSIONS = 20_000
CHART = Path(__file__).parents[1] / "docs" / "frontier.svg"


def main() -> None:
    settings = Settings()
    with TemporaryDirectory() as folder:
        log = f"{folder}/log.parquet"
        write_table(log, simulate(IMPRESSIONS))
        report = build_report(Trial(load_dataset(log, settings), settings), command=str)
    # The chart has its own white ground, so it reads on a dark page too.
    CHART.write_bytes(drawn("svg", (7.4, 3.9), charts.frontier, report))

    print("| Policy | Ad revenue | Purchases | Total revenue | Gate |\n|---|---|---|---|---|")
    for result in report.policies:
        lifts = (result.ad_revenue, result.purchases, result.total_revenue)
        cells = (f"`{result.policy}`", *map(wording.with_interval, lifts), wording.gate(result))
        print(f"| {' | '.join(cells)} |")
    print(f"\n{wording.limits(report.limits)}")


if __name__ == "__main__":
    main()
