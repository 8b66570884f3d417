"""A correction to ptr as an MLflow run of its own, with the evidence that it rests on."""

from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace

from darwo.evaluation.evidence import Evidence
from darwo.ranking.correction import FEATURES, SLOPES
from darwo.ranking.model import Correction
from darwo.registry.tracking import Run

EVIDENCE_FILE = "evidence.json"


def log_correction(parent: Run, correction: Correction, evidence: Evidence) -> Correction:
    """The correction, which now names its run."""
    slopes = zip(FEATURES, correction.coefficients[SLOPES:], strict=False)
    with (
        parent.tracking.run("correction", parent, {"purchases": evidence.purchases}) as run,
        TemporaryDirectory() as folder,
    ):
        run.log(metrics={f"{name}_slope": slope for name, slope in slopes})
        for name, content in (("correction.json", correction), (EVIDENCE_FILE, evidence)):
            Path(folder, name).write_bytes(msgspec.json.encode(content))
            run.log_file(Path(folder, name))
    return replace(correction, run_id=run.id)
