"""The manual's simulated quarter, through the real service, with a day or two for each stretch.

DARWO_DAYS=100 runs all of its days.
"""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest

from darwo.project import Project
from tests.servers import free_port
from tests.serving.harness import darwo_serve, eventually

PAGE = (Path(__file__).parents[1] / "docs" / "running.md").read_text()
FILES = dict(re.findall(r"^`([\w.]+)`[^\n]*:\n\n```\w+\n(.*?)^```", PAGE, re.M | re.S))
DAYS = int(os.environ.get("DARWO_DAYS", "1"))


def commands():
    for line in re.findall(r"^\$ (.*)", PAGE, re.M):
        if loop := re.fullmatch(r"for day in \$\(seq (\d+) (\d+)\); do (.*); done", line):
            for day in range(int(loop[1]), int(loop[2]) + 1)[:DAYS]:
                yield from loop[3].replace("$day", str(day)).split("; ")
        else:
            yield from line.split("; ")


@pytest.mark.skipif(not shutil.which("prometheus"), reason="Prometheus is not installed")
def test_a_quarter_runs_as_the_page_says(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    Path("darwo.toml").write_text(FILES["darwo.toml"])
    prometheus, start, said = f"127.0.0.1:{free_port()}", "", {}

    def query(expression):
        asked = ["promtool", "query", "instant", f"http://{prometheus}", expression]
        return subprocess.run(asked, capture_output=True, text=True).stdout

    def champion_is_served():
        champion = json.loads(cli("status", "--json").stdout)["champion"]
        version = champion["version"] if isinstance(champion, dict) else champion
        return not version or service.metric("darwo_model_workers", model_version=version)

    with ExitStack() as running:
        for command in commands():
            line = command.replace("127.0.0.1:9090", prometheus).replace("$start", start)
            match shlex.split(line, comments=True):
                case ["darwo", "serve", *options, "&"]:
                    served = darwo_serve(Project.open(), *options, errors=tmp_path / "errors")
                    service = running.enter_context(served).client
                    address = httpx.URL(service.url).netloc.decode()
                    for name, text in FILES.items():
                        Path(name).write_text(text.replace("127.0.0.1:3000", address))
                case ["darwo", name, *arguments]:
                    done = cli(name, *arguments)
                    assert done.returncode == ("# exits 1" in line), done
                    said.setdefault(name, []).append(done.stdout)
                case ["python", *arguments]:
                    eventually(champion_is_served)
                    monkeypatch.setattr(sys, "argv", arguments)
                    runpy.run_path(arguments[0])
                case ["prometheus", *options, "2>", log, "&"]:
                    errors = running.enter_context(Path(log).open("w"))
                    process = subprocess.Popen(["prometheus", *options], stderr=errors)
                    running.callback(process.wait)
                    running.callback(process.terminate)
                case ["sleep", _]:
                    eventually(lambda: "=> 1" in query("up"))
                    assert not query("ALERTS").strip()
                case ["promtool", *_]:
                    eventually(lambda: 'alertstate="firing"' in query("ALERTS"))
                case ["start=$(date", *_]:
                    start = f"{datetime.now(UTC):%FT%T}"
                case other:
                    assert other[0] == "kill"
        assert service.metric("darwo_impressions_total", arm="holdback")
    assert all("is the champion: version" in text for text in said["steer"])
    assert "Purchases overall: -" in said["evaluate"][1]
