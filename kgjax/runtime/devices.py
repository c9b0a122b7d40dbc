"""The one mesh of all devices, on all hosts, and the ways that arrays and work lie on it."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

AXIS = "data"


@functools.cache
def mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), (AXIS,), axis_types=(AxisType.Auto,))


def layout(axis: int | None = None) -> NamedSharding:
    """Each device has a share of that axis, or with None the whole array."""
    return NamedSharding(mesh(), PartitionSpec(*([] if axis is None else [None] * axis + [AXIS])))


def padded(size: int) -> int:
    """The next size that the devices can share evenly."""
    return math.ceil(size / jax.device_count()) * jax.device_count()


def put(arrays: PyTree, axis: int | None = None) -> PyTree:
    """Host arrays that every host has, on the devices. Each host sends only its own share."""

    def one(array: Any) -> jax.Array:
        divides = (
            axis is not None
            and np.ndim(array) > axis
            and array.shape[axis] == padded(array.shape[axis])
        )
        sharding = layout(axis if divides else None)
        if jax.process_count() == 1 or isinstance(array, jax.Array):
            return jax.device_put(array, sharding)
        return jax.make_array_from_callback(
            np.shape(array), sharding, np.asarray(array).__getitem__
        )

    return jax.tree.map(one, arrays)


def own_places(size: int) -> np.ndarray:
    """The places along a shared axis of that size that this host's devices hold."""
    is_own = [device.process_index == jax.process_index() for device in jax.devices()]
    return np.flatnonzero(np.repeat(is_own, size // len(is_own)))


def put_own(arrays: PyTree, axis: int) -> PyTree:
    """`put`, from arrays that have only this host's `own_places` along the axis."""
    return jax.tree.map(
        functools.partial(jax.make_array_from_process_local_data, layout(axis)), arrays
    )


def split(arrays: PyTree, axis: int | None = 0) -> PyTree:
    """Inside `jit`, shares an axis among the devices, evenly or not. None gives each the whole."""
    if jax.device_count() == 1:
        return arrays
    return jax.lax.with_sharding_constraint(arrays, layout(axis))


def to_host(array: Any) -> np.ndarray:
    """The whole array, on every host. A user's scorer may give one that is there already."""
    is_spread = isinstance(array, jax.Array) and not array.is_fully_addressable
    return np.asarray(_replicate(array) if is_spread else array)


def map_shards(
    function: Callable[[PyTree, PyTree], PyTree], whole: PyTree, shared: PyTree
) -> PyTree:
    """Runs `function` on each device, with all of `whole` and its share of `shared`'s first axis.

    The results are joined along their first axis.
    """
    if jax.device_count() == 1:
        return function(whole, shared)
    share = PartitionSpec(AXIS)
    specs: dict[str, Any] = {"in_specs": (PartitionSpec(), share), "out_specs": share}
    return jax.shard_map(function, mesh=mesh(), check_vma=False, **specs)(whole, shared)


_replicate = jax.jit(lambda array: split(array, None))
