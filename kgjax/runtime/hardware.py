"""Where kgjax runs, as a value. It is passed in, so a CPU can take every accelerator's branch."""

import dataclasses

import jax

from kgjax.errors import KgjaxError


@dataclasses.dataclass(frozen=True)
class Hardware:
    """What decides the sizes of tiles and the precision of BERT.

    Attributes:
      is_accelerator: whether the devices are GPUs or TPUs.
      num_devices: on all hosts together.
      device_bytes: the memory of one device. A CPU has none of its own.
      is_absent: whether programs are only compiled for it, as in a dry run.
    """

    is_accelerator: bool = False
    num_devices: int = 1
    device_bytes: int | None = None
    is_absent: bool = False

    @classmethod
    def detect(cls) -> "Hardware":
        memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
        return cls(jax.default_backend() != "cpu", jax.device_count(), memory)


def require_accelerator() -> None:
    """JAX falls back on the CPU when it finds no card, even with JAX_PLATFORMS=cuda,cpu."""
    try:
        if jax.default_backend() != "cpu":
            return
        cause = "JAX finds only the CPU"
    # With JAX_PLATFORMS=cuda and no card, JAX fails an assertion.
    except (RuntimeError, AssertionError) as error:
        cause = str(error) or "JAX finds no device"
    raise KgjaxError(
        f"There is no accelerator: {cause}. Install kgjax with its extra cuda13, cuda12 or tpu, "
        "and put the NVIDIA driver's folder on LD_LIBRARY_PATH."
    )
