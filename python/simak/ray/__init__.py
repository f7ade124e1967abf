"""Runs a model on a Ray cluster: over a dataset with Ray Data, or as replicas with Ray Serve. It needs `simak[ray]`."""

from importlib.util import find_spec

if find_spec("ray") is None:
    raise ModuleNotFoundError("simak.ray needs Ray, which the extra simak[ray] installs", name="ray")

from simak.ray.data import embed, generate
from simak.ray.serve import deployment

__all__ = ["deployment", "embed", "generate"]
