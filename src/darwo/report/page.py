"""The report as one HTML page that needs no other file and runs no script."""

from base64 import b64encode
from collections.abc import Callable
from datetime import date
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from darwo.report import charts, wording
from darwo.report.drawing import drawn
from darwo.report.report import Report
from darwo.report.segments import FEWEST_IMPRESSIONS

MARK = '<meta name="generator" content="darwo'
"""Near the top of every report."""

_DESCRIPTIONS = {
    "fixed": "One weight for all: the best that meets the goal.",
    "greedy": "The paper's search: the weight with the most ad revenue within the KL budget.",
    "ols": "The paper's linear model of KL, solved for the weight.",
    "gbt": "The paper's boosted trees, which predict the weight.",
    "priced": "The best weight within budget, counting what purchases and selling fees are worth.",
    "learned": "Boosted trees propose a weight, and priced takes over when it fails its check.",
    "bonus": "As priced, and it may add a bonus for each purchase to the score.",
}


def render(report: Report, log_name: str) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        report=report,
        featured=next(one for one in report.policies if one.policy == report.featured),
        log_name=log_name,
        today=date.today().isoformat(),
        version=version("darwo"),
        descriptions=_DESCRIPTIONS,
        fewest_impressions=FEWEST_IMPRESSIONS,
        say=wording,
        charts=charts,
        image=_image,
    )


def _image(width: float, height: float, draw: Callable[..., None], *data: Any) -> str:
    svg = drawn("svg", (width, height), draw, *data)
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
