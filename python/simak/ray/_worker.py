"""Fits a model to what Ray gave its worker."""

import os

import ray

import simak
from simak.options import LoadOptions, Path


def locate(model: Path) -> str:
    """A worker has a working folder of its own."""
    return os.path.abspath(model) if os.path.isdir(model) else os.fspath(model)


def load_share(model: str, options: LoadOptions) -> simak.Model:
    """By default: a thread for each of the worker's CPUs, and that share of half the node's memory for the KV cache."""
    context = ray.get_runtime_context()
    cpus = max(context.get_assigned_resources().get("CPU", 1), 1)
    node = next(node["Resources"] for node in ray.nodes() if node["NodeID"] == context.get_node_id())
    kv_memory = int(node.get("memory", 0) / 2 * cpus / max(node.get("CPU", 0), cpus))
    share: LoadOptions = {"threads": int(cpus), "kv_memory": kv_memory, **options}
    return simak.load(model, progress=False, **share)
