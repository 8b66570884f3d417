"""Steering steps, made without steering."""

from darwo.registry.models import Registry
from darwo.registry.steps import crown_step
from tests.projects import plain_model


def step(project, model=None, parent=None, **tags):
    registry = Registry(project)
    parent = parent or registry.resolve("champion")
    with registry.tracking.run("steer") as run:
        return crown_step(registry, parent, model or plain_model(), run, tags)
