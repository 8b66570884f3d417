"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from darwo.cli.app import PANELS
from darwo.settings.schema import Settings
from darwo.settings.section import Section

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_the_examples_run_in_order_in_an_empty_folder(page, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for language, code in examples(page):
        lines = [line for line in code.replace("\\\n", " ").splitlines() if line.strip()]
        if language == "sh" and all(re.fullmatch(r"darwo [^|<>$&;]*", line) for line in lines):
            runs = (cli(*shlex.split(line, comments=True)[1:]) for line in lines)
        else:
            shell = ["bash", "-euc"] if language == "sh" else [sys.executable, "-c"]
            runs = [subprocess.run([*shell, code], capture_output=True, text=True)]
        for done in runs:
            assert done.returncode == 0, f"{done.args}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / (file or page.name)).read_text()
        headings = re.findall(r"^#+ (.*)", text.lower(), re.M)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings)]


def names_of(section):
    for name, field in section.model_fields.items():
        yield from names_of(type(field.default)) if isinstance(field.default, Section) else [name]


def test_the_reference_has_every_command_and_setting():
    reference = "".join(
        (ROOT / "docs" / n).read_text() for n in ("reference.md", "serving.md", "rollouts.md")
    )
    names = [*(name for panel in PANELS.values() for name in panel), *names_of(Settings)]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", reference)] == []
