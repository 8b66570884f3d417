from darwo.experiments.design import Design

__all__ = ["Design"]
