"""Stages for Ray Data. Ray schedules the batches, and runs again those of a worker that is lost."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray.data

import simak
from simak.options import EmbedOptions, GenerateOptions, LoadOptions, Path, Task
from simak.ray._worker import load_share, locate

if TYPE_CHECKING:
    from typing_extensions import Unpack


def embed(
    dataset: ray.data.Dataset,
    model: Path,
    *,
    column: str | Mapping[str, str] = "text",
    output: str = "embedding",
    errors: str | None = None,
    workers: int | None = None,
    cpus: int = 1,
    batch_size: int = 512,
    load: LoadOptions | None = None,
    **options: Unpack[EmbedOptions],
) -> ray.data.Dataset:
    """Adds the column `output`, with the vector of each row's `column`.

    `column` may also say which column each field of an input is in, such as {"text": "body", "prompt": "kind"}. A row
    that fails ends the job, unless `errors` names a column for its message. There are `workers` copies of the model, or
    as many as Ray sees fit, each with `cpus` threads. `load` has the keywords of `simak.load`.
    """
    job = _Job("embed", locate(model), load or {}, column, {output: "embedding"}, errors, options)
    return job.apply(dataset, workers, cpus, batch_size)


def generate(
    dataset: ray.data.Dataset,
    model: Path,
    *,
    column: str | Mapping[str, str] = "text",
    output: str = "generated",
    errors: str | None = None,
    workers: int | None = None,
    cpus: int = 1,
    batch_size: int = 512,
    load: LoadOptions | None = None,
    **options: Unpack[GenerateOptions],
) -> ray.data.Dataset:
    """Generates or translates: adds the columns `output` and `{output}_finish_reason`. The rest is as for `embed`."""
    outputs = {output: "text", f"{output}_finish_reason": "finish_reason"}
    job = _Job("generate", locate(model), load or {}, column, outputs, errors, options)
    return job.apply(dataset, workers, cpus, batch_size)


@dataclass(frozen=True)
class _Job:
    task: Task
    model: str
    load: LoadOptions
    column: str | Mapping[str, str]
    outputs: dict[str, str]  # The field of a result that each new column has.
    errors: str | None
    options: Mapping[str, Any]

    def apply(self, dataset: ray.data.Dataset, workers: int | None, cpus: int, batch_size: int) -> ray.data.Dataset:
        return dataset.map_batches(
            Simak,
            fn_constructor_args=(self,),
            batch_format="pyarrow",
            batch_size=batch_size,
            compute=ray.data.ActorPoolStrategy(size=workers),
            num_cpus=cpus,
            num_gpus=1 if self.load.get("device") == "cuda" else None,
            udf_modifying_row_count=False,
        )

    def inputs(self, table: pa.Table) -> list[Any]:
        columns = [self.column] if isinstance(self.column, str) else list(self.column.values())
        for name in columns:
            if name not in table.column_names:
                raise simak.BadRequestError(f"the dataset has no column {name!r}; it has {table.column_names}")
        for taken in {*self.outputs, self.errors}.intersection(table.column_names):
            raise simak.BadRequestError(f"the dataset has a column {taken!r} already; choose another name")
        values = [table[name].to_pylist() for name in columns]
        if isinstance(self.column, str):
            return values[0]
        return [dict(zip(self.column, row, strict=True)) for row in zip(*values, strict=True)]


class Simak:
    """A worker. Ray's progress bars and logs show this name."""

    def __init__(self, job: _Job) -> None:
        self.job = job
        self.model = load_share(job.model, job.load)

    def __call__(self, table: pa.Table) -> pa.Table:
        job, inputs = self.job, self.job.inputs(table)
        results = []
        for given, result in zip(
            inputs, self.model.map(job.task, iter(inputs), progress=False, **job.options), strict=True
        ):
            if isinstance(result, simak.Error) and job.errors is None:
                raise type(result)(f"{result} (in the row with {given!r:.80}; `errors` lets the others go on)")
            results.append(result)
        for name, field in job.outputs.items():
            values = [None if isinstance(result, simak.Error) else getattr(result, field) for result in results]
            kind = pa.large_list(pa.float32()) if field == "embedding" else pa.string()
            table = table.append_column(name, pa.array(values, kind))
        if job.errors is not None:
            messages = [str(result) if isinstance(result, simak.Error) else None for result in results]
            table = table.append_column(job.errors, pa.array(messages, pa.string()))
        return table
