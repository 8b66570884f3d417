"""Draws docs/frontier.svg, the README's chart, from `darwo compare` on a simulated log."""

from pathlib import Path
from tempfile import TemporaryDirectory

from darwo.evaluation.wording import with_margin
from darwo.ranking.measures import MEASURES
from darwo.report import charts
from darwo.report.comparison import Backtest
from darwo.report.drawing import drawn
from darwo.report.report import build_report
from darwo.report.shipping import Shipping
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
        report = build_report(Backtest(load_dataset(log, settings), settings), Shipping(log))
    # The chart has its own white ground, so it reads on a dark page too.
    CHART.write_bytes(drawn("svg", (8.0, 4.0), charts.frontier, report))

    headings = ["Policy", *(measure.label for measure in MEASURES), "Gate"]
    print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for result in report.policies:
        lifts = (with_margin(result.of(measure)) for measure in MEASURES)
        cells = (f"`{result.policy}`", *lifts, result.gate)
        print(f"| {' | '.join(cells)} |")
    print(f"\nWeight limit: {report.limits.weight:+.1f}. Slate limit: {report.limits.slate:+.1f}.")


if __name__ == "__main__":
    main()
