"""One look for every chart, whatever the user's own Matplotlib settings."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

INK, GREY, FAINT = "#1f2933", "#66727f", "#e4e8ec"
BLUE, ORANGE, GREEN, PURPLE = "#1f63c6", "#c8590b", "#12805c", "#8347b9"
LINES: dict[str, dict[str, Any]] = {
    "ad_revenue": {"color": BLUE, "linestyle": "-"},
    "purchases": {"color": ORANGE, "linestyle": "--"},
    "total_revenue": {"color": INK, "linestyle": ":"},
    "gmv": {"color": PURPLE, "linestyle": "-."},
}
"""How each measure is drawn."""
_STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.09,
    "svg.fonttype": "none",
    "svg.hashsalt": "darwo",
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": FAINT,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": FAINT,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": GREY,
    "ytick.labelcolor": GREY,
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "lines.linewidth": 1.8,
}


def drawn(kind: str, size: tuple[float, float], draw: Callable[..., None], *data: Any) -> bytes:
    """`draw(figure, *data)` as a png, svg or pdf file, with its size in inches."""
    # Matplotlib warns of each letter that its font lacks, which the user cannot mend.
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(action="ignore"):
        figure, file = Figure(size, dpi=150, layout="constrained"), io.BytesIO()
        draw(figure, *data)
        figure.savefig(file, format=kind, metadata={"Date": None} if kind == "svg" else None)
    return file.getvalue()


def as_change() -> FuncFormatter:
    """Labels for an axis of changes in percent."""
    return FuncFormatter(lambda value, _: f"{value:+g}%" if abs(value) > 1e-9 else "0")
