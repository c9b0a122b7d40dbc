"""The device mesh: every device holds the state, and each takes a share of the batch."""

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree


def data_mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), ("data",))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def shard_examples(mesh: Mesh, arrays: PyTree) -> PyTree:
    """Puts a batch on the devices, split along its examples where they divide evenly."""

    def sharding(array: np.ndarray) -> NamedSharding:
        divisible = np.ndim(array) >= 3 and array.shape[1] % mesh.size == 0
        return NamedSharding(mesh, PartitionSpec(None, "data")) if divisible else replicated(mesh)

    return jax.device_put(arrays, jax.tree.map(sharding, arrays))
