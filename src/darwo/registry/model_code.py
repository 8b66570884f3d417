"""The code and the requirements that a stored model brings, so that it needs no darwo installed."""

import io
import platform
from functools import cache
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import yaml
from packaging.requirements import Requirement

LOADER = "darwo_model"
CODE = "code"
ARCHIVE = f"{CODE}/darwo.zip"

_PACKAGE = Path(__file__).parents[1]
_SCORING = ("*.py", "ranking/*.py", "settings/*.py", "tables/*.py", "registry/stored.py")
"""The lowest layers of imports, which are all that `predict` reaches."""
_NOT_FOR_SCORING = {"bentoml", "feast", "matplotlib", "uv", "xgboost", "xgboost-cpu"}


def write_code(folder: Path) -> None:
    """With the three files from which MLflow builds an environment."""
    (folder / CODE).mkdir()
    (folder / ARCHIVE).write_bytes(_archive())
    loader = Path(__file__).with_name("model_loader.py")
    (folder / CODE / f"{LOADER}.py").write_bytes(loader.read_bytes())

    python, pinned = platform.python_version(), _requirements()
    environments = {
        "python_env.yaml": {
            "python": python,
            "build_dependencies": ["pip", "setuptools", "wheel"],
            "dependencies": ["-r requirements.txt"],
        },
        "conda.yaml": {
            "name": "mlflow-env",
            "channels": ["conda-forge"],
            "dependencies": [f"python={python}", "pip", {"pip": pinned}],
        },
    }
    for name, environment in environments.items():
        (folder / name).write_text(yaml.safe_dump(environment), "utf-8")
    (folder / "requirements.txt").write_text("\n".join(pinned) + "\n", "utf-8")


@cache
def _archive() -> bytes:
    """The same sources always give the same bytes."""
    files = {_PACKAGE / "registry" / "__init__.py"}.union(*map(_PACKAGE.glob, _SCORING))
    with ZipFile(packed := io.BytesIO(), "w") as archive:
        for file in sorted(files):
            name = ZipInfo(f"darwo/{file.relative_to(_PACKAGE).as_posix()}")
            archive.writestr(name, file.read_bytes(), ZIP_DEFLATED)
    return packed.getvalue()


@cache
def _requirements() -> list[str]:
    """Never darwo itself: a package index may have a stranger's of that name."""
    listed = map(Requirement, metadata.requires("darwo") or ())
    names = {one.name for one in listed if not one.marker or one.marker.evaluate({"extra": ""})}
    return [f"{name}=={metadata.version(name)}" for name in sorted(names - _NOT_FOR_SCORING)]
