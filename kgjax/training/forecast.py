"""What a stage will need, found before it is given any of it."""

import datetime
import logging
import math
from pathlib import Path

import jax
import psutil
from jaxtyping import PyTree

from kgjax.errors import KgjaxError
from kgjax.runtime.hardware import Hardware
from kgjax.training.stage import Stage

logger = logging.getLogger(__name__)

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def device_bytes() -> int:
    """The memory of one device. A host's CPU devices share its own."""
    if limit := Hardware.detect().device_bytes:
        return limit
    limits = [psutil.virtual_memory().total]
    if _CONTAINER_LIMIT.exists() and (text := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        limits.append(int(text))
    if hasattr(psutil, "RLIMIT_AS"):
        caps = (psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA))
        limits += [cap for cap in caps if cap != psutil.RLIM_INFINITY]
    return min(limits) // jax.local_device_count()


def resident_bytes(stage: Stage, state: PyTree, arrays: PyTree) -> tuple[int, int]:
    """On each device: the state with the best weights' copy, and the batches made ahead."""
    ahead = stage.batches_ahead * (_bytes(arrays) - _bytes(stage.constants))
    return _bytes(state) + _bytes(stage.weights(state)), _bytes(arrays) + ahead


def check_memory(stage: Stage, layouts: PyTree, arrays: PyTree) -> int:
    """The bytes on each device: those that stay, and what a step compiles to."""
    (held, batches), limit = resident_bytes(stage, layouts, arrays), device_bytes()
    needed, advice = held, stage.to_shrink_state
    if held <= limit and (lowered := stage.lower(layouts, arrays)):
        usage = lowered.compile().memory_analysis()
        needed += (usage.temp_size_in_bytes if usage else 0) + batches
        advice = advice if held > needed / 2 else stage.to_shrink_step
    if needed > limit:
        raise KgjaxError(
            f"{stage.name} needs about {_gigabytes(needed)} on each device, which has "
            f"{_gigabytes(limit)}. {advice}"
        )
    logger.info(
        "%s needs about %s of each device's %s.", stage.name, _gigabytes(needed), _gigabytes(limit)
    )
    return needed


def announce_time(stage: Stage, steps: int, seconds_per_step: float) -> None:
    time = datetime.timedelta(seconds=math.ceil(steps * seconds_per_step))
    logger.info(
        "%s has up to %s steps to go: about %s, and its validations.",
        stage.name,
        f"{steps:,}",
        time,
    )


def _bytes(arrays: PyTree) -> int:
    return sum(
        math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize
        for x in jax.tree.leaves(arrays)
    )


def _gigabytes(size: int) -> str:
    return f"{size / 2**30:.2f} GiB"
