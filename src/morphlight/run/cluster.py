"""`engine=ray`: the local engine in the actors of a Ray Data pipeline. Only the calling process writes results."""

import logging
import math
import os
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from morphlight.fit.fitter import Fitter
from morphlight.fit.stages import CostMaker
from morphlight.model.morphable import MorphableModel
from morphlight.run.engine import finished_photos, open_pool
from morphlight.run.errors import RunError
from morphlight.run.finding import Given
from morphlight.run.pool import usable_cores
from morphlight.run.writing import Finished
from morphlight.settings.schema import RaySettings, Settings

# No usage reports, and Ray's switch for one machine, without which it takes the address that faces the internet.
_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_QUIET = {"RAY_BACKEND_LOG_LEVEL": "fatal"}
# Photos in a task. A GPU waits for each task's first batch, and CPUs wait for the slowest last task.
_CPU_TASK, _GPU_TASK, _LEAST_TASKS = 32, 1024, 4
_RETRIES = 3

_Task = list[tuple[Path, Given]]


def check_ray() -> None:
    """Refuse at once if Ray is not installed."""
    if not find_spec("ray"):
        raise RunError('engine=ray needs Ray. Install it with: pip install "morphlight[ray]"')


def finished_on_ray(fitter: Fitter, photos: Iterable[tuple[Path, Given]], count: int) -> Iterator[Finished]:
    """Fit `count` photos on a cluster, and yield them in order. The task of an actor that dies is done again."""
    settings = fitter.settings
    with _joined(settings.ray):
        import ray

        resources = ray.cluster_resources()
        gpus = 0 if settings.device == "cpu" else int(resources.get("GPU", 0))
        cpus = int(resources.get("CPU", 0))
        actors = settings.ray.actors or gpus or max(cpus // (settings.ray.cores or 1), 1)
        cores = settings.ray.cores or (max(cpus // actors, 1) if gpus else 1)
        size = min(_GPU_TASK if gpus else _CPU_TASK, math.ceil(count / actors / (1 if gpus else _LEAST_TASKS)))
        # As bytes, since a name need not be UTF-8.
        tasks = [{"task": pickle.dumps(task)} for task in _tasks(photos, size, settings.identity == "folder")]
        there = replace(settings, device="auto" if gpus else "cpu", engine="local")
        recipe = ray.put(_Recipe(there, fitter.model, fitter.extra_costs, cores, count))

        dataset = ray.data.from_items(tasks, override_num_blocks=len(tasks))
        context = dataset.context
        context.enable_progress_bars = context.print_on_execution_start = False
        context.execution_options.preserve_order = True
        with warnings.catch_warnings():
            # The limit on retries has no other spelling yet, and without it a fatal task is tried for ever.
            warnings.filterwarnings("ignore", ".*ray_remote_args")
            fitted = dataset.map_batches(
                _Actor,
                batch_size=None,
                fn_constructor_args=[lambda: ray.get(recipe)],
                compute=ray.data.ActorPoolStrategy(
                    min_size=1, initial_size=min(actors, len(tasks)), max_size=actors, max_tasks_in_flight_per_actor=2
                ),
                num_cpus=cores,
                num_gpus=min(gpus / actors, 1),
                max_task_retries=_RETRIES,
            )
        try:
            for block in fitted.iter_batches(batch_size=None, prefetch_batches=0):
                for content in block["finished"]:
                    yield from pickle.loads(content)
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise RunError(f"Ray gave up: {cause} Run the same command again to resume.") from error


def _tasks(photos: Iterable[tuple[Path, Given]], size: int, by_folder: bool) -> Iterator[_Task]:
    task: _Task = []
    for path, given in photos:
        if len(task) >= size and not (by_folder and task[-1][0].parent == path.parent):
            yield task
            task = []
        task.append((path, given))
    yield task


@dataclass(frozen=True)
class _Recipe:
    settings: Settings
    model: MorphableModel
    extra_costs: Sequence[CostMaker]
    cores: int
    photos: int


class _Actor:
    def __init__(self, fetch: Callable[[], _Recipe]) -> None:
        recipe = fetch()
        torch.set_num_threads(recipe.cores)
        fitter = Fitter(settings=recipe.settings, model=recipe.model)
        fitter.extra_costs += recipe.extra_costs
        self._one_core = recipe.cores == 1
        # It is never closed: its workers end when the actor does.
        self._pool = open_pool(fitter, recipe.photos, recipe.cores)

    def __call__(self, block: dict[str, Any]) -> dict[str, Any]:
        tasks = map(pickle.loads, block["task"])
        fitted = (finished_photos(self._pool, task, len(task), one_core=self._one_core) for task in tasks)
        finished = [pickle.dumps(list(photos)) for photos in fitted]
        return {"finished": np.array(finished, object)}


@contextmanager
def _joined(settings: RaySettings) -> Iterator[None]:
    """Use the Ray that the caller has started, or the one at the address, or start one that keeps to this machine."""
    from unittest.mock import patch  # slow to load

    with patch.dict(os.environ, _QUIET | os.environ | ({} if settings.address else _PRIVATE)):
        import ray.data
        from ray._private import node, ray_constants

        if ray.is_initialized():
            yield
            return
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        try:
            if settings.address:
                ray.init(settings.address, logging_level=logging.ERROR)
            else:
                cores = max(usable_cores(), (settings.actors or 1) * (settings.cores or 1))
                # The API server asks cloud metadata addresses where it runs, even with no dashboard and no usage
                # reports. No option stops it. Should Ray rename it, this raises before anything has started.
                with (
                    patch.object(node.Node, "start_api_server"),
                    patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
                ):
                    ray.init("local", num_cpus=cores, include_dashboard=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise RunError(f"Ray did not start, or cannot be reached: {error}") from error
        try:
            yield
        finally:
            ray.shutdown()
