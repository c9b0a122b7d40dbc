"""Parameter-free array work: distances, row updates and the index of known answers."""

import jax
import numpy as np

# An array that is made on the host and read on a device.
AnyArray = jax.Array | np.ndarray
