"""How a result prints, on screens of any width."""

import pytest

from darwo.results import Result, show, table, wrapped

SENTENCE = "A held-out part of darwo's log shows -7.3% of GMV, so see `darwo tune status` too. " * 3
COMMAND = "darwo train a/long/path/to/the/log.parquet --policy priced --max-purchase-loss 0.5"
FIGURES = ["+15.0% ±7.4"] * 5


class Shown(Result):
    to_dict = to_frame = None

    def describe(self):
        yield SENTENCE.strip()
        yield table(["Policy", *"abcde"], [["priced", *FIGURES]])
        yield f"It passes. Next: {COMMAND}"


@pytest.mark.parametrize("width", [40, 80, 200])
def test_a_repr_fills_the_screen_and_breaks_no_word_figure_or_command(monkeypatch, capsys, width):
    monkeypatch.setenv("COLUMNS", str(width))
    shown = repr(Shown())
    prose = shown[: shown.index("Policy")].splitlines()
    assert " ".join(prose) == SENTENCE.strip()
    assert width - 20 < max(map(len, prose)) <= width
    assert shown.count("`darwo tune status`") == 3
    assert "  ".join(["priced", *FIGURES]) in shown
    assert COMMAND in shown
    show(Shown().describe())
    assert capsys.readouterr().out.rstrip() == shown


def test_in_a_pipe_a_sentence_is_one_line():
    assert repr(Shown()).splitlines()[0] == SENTENCE.strip()


def test_a_wrapped_line_keeps_its_indent():
    assert wrapped("Fault:\n    Write it as darwo does.", 16) == (
        "Fault:\n    Write it as\n    darwo does."
    )
