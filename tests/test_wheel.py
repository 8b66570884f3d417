import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_source_file_under_darwo(tmp_path):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "darwo-demo*")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=ignored)
    flat = shutil.copytree(source / "src" / "darwo", tmp_path / "flat" / "darwo")
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True, capture_output=True)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info" not in name}
    assert packed == {
        str(file.relative_to(flat.parent)) for file in flat.rglob("*") if file.is_file()
    }
