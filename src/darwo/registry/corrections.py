"""A correction to ptr as an MLflow run of its own, with the evidence that it rests on."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace

from darwo.evaluation.evidence import Evidence
from darwo.ranking.correction import FEATURES, SLOPES
from darwo.ranking.model import Correction
from darwo.registry.tracking import Run, Tracking, allowing

EVIDENCE_FILE = "evidence.json"


def log_correction(parent: Run, correction: Correction, evidence: Evidence) -> Correction:
    """The correction, which now names its run."""
    slopes = zip(FEATURES, correction.coefficients[SLOPES:], strict=False)
    with parent.tracking.run("correction", parent, {"purchases": evidence.purchases}) as run:
        run.log(metrics={f"{name}_slope": slope for name, slope in slopes})
        for name, content in (("correction.json", correction), (EVIDENCE_FILE, evidence)):
            log_artifact(run, name, msgspec.json.encode(content))
    return replace(correction, run_id=run.id)


def load_evidence(tracking: Tracking, correction: Correction | None) -> Evidence | None:
    """None without a correction, or if its run was deleted."""
    if correction and (stored := read_artifact(tracking, correction.run_id, EVIDENCE_FILE)):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(stored, type=Evidence)
    return None


def read_artifact(tracking: Tracking, run_id: str, name: str) -> bytes | None:
    """None if the run or its file is gone. Raises StoreError if MLflow fails."""
    if run_id:
        with (
            TemporaryDirectory() as folder,
            tracking.guarded(),
            allowing("RESOURCE_DOES_NOT_EXIST"),
        ):
            artifacts = Run(tracking, run_id).artifacts()
            if name in [file.path for file in artifacts.list_artifacts()]:
                artifacts.download_artifacts(name, folder)
                return Path(folder, name).read_bytes()
    return None


def log_artifact(run: Run, name: str, content: bytes) -> None:
    with TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content)
        run.log_file(Path(folder, name))
