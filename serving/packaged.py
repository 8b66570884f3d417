"""The service as bentofile.yaml names it: one that loads only beside the files of a bento."""

from pathlib import Path

from bentoml.exceptions import InvalidArgument

from darwo.serving.deployment import ROUTING_FILE
from darwo.serving.service import Darwo

__all__ = ["Darwo"]

# Or `bentoml build` would make a bento with no model, which would become `darwo:latest`.
if not Path(ROUTING_FILE).exists():
    raise InvalidArgument(
        "This folder holds no model to pack. Run `darwo build` in your project: it gathers the "
        "champion and builds the bento. `darwo serve` serves without one."
    )
