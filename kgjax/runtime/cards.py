"""NVIDIA cards that XLA can compile for without their being there."""

import dataclasses
import importlib
import importlib.util
import os
from typing import Any, NamedTuple

import jax
from jax.experimental import topologies

from kgjax.errors import KgjaxError
from kgjax.runtime.hardware import Hardware

# JAX takes this share of a card's memory, unless XLA_PYTHON_CLIENT_MEM_FRACTION says otherwise.
_USABLE = 0.75
_PLUGIN, _COMPILER = "jax_plugins.xla_cuda12", "nvidia.cuda_nvcc"


class Figures(NamedTuple):
    """As NVIDIA publishes them. A core is a streaming multiprocessor."""

    name: str
    capability: tuple[int, int]
    mebibytes: int
    cores: int
    floats_per_core: int
    gigahertz: float
    gigabytes_per_second: int
    cache_mebibytes: int
    threads_per_core: int
    shared_kibibytes: int


CARDS = {
    "t4": Figures("Tesla T4", (7, 5), 15_360, 40, 64, 1.59, 320, 4, 1024, 64),
    "l4": Figures("NVIDIA L4", (8, 9), 23_034, 58, 128, 2.04, 300, 48, 1536, 100),
    "a100": Figures("NVIDIA A100-SXM4-40GB", (8, 0), 40_960, 108, 64, 1.41, 1555, 40, 2048, 164),
    "h100": Figures("NVIDIA H100 80GB HBM3", (9, 0), 81_559, 132, 128, 1.98, 3352, 50, 2048, 228),
}


@dataclasses.dataclass(frozen=True)
class Card:
    """`sharding` places an abstract array on it, and `options` are for `Lowered.compile`."""

    hardware: Hardware
    sharding: jax.sharding.Sharding
    options: dict[str, Any]


def absent_card(name: str) -> Card:
    if name.lower() not in CARDS:
        raise KgjaxError(f"The card is {name!r}. Choose from {', '.join(CARDS)}.")
    figures = CARDS[name.lower()]
    # Otherwise XLA says again and again that it finds no driver.
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    try:
        (folder,) = importlib.util.find_spec(_COMPILER).submodule_search_locations  # type: ignore[union-attr, misc]
        plugin = importlib.import_module(_PLUGIN)
    except (ImportError, AttributeError):
        raise KgjaxError('A dry run needs the compiler: pip install "kgjax[dry-run]".') from None
    # The plug-in would look for CUDA's libraries, which compiling does without.
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    if jax.device_count() > 1:
        raise KgjaxError("A dry run stands for one card, so run it with JAX_PLATFORMS=cpu.")
    try:
        device = _device(figures)
    except (NotImplementedError, RuntimeError):
        # JAX had started before, and given the plug-in up.
        plugin.initialize()
        device = _device(figures)
    hardware = Hardware(True, 1, int(_USABLE * figures.mebibytes * 2**20), is_absent=True)
    options = {"xla_gpu_autotune_level": 0, "xla_gpu_cuda_data_dir": folder}
    return Card(hardware, jax.sharding.SingleDeviceSharding(device), options)


def _device(card: Figures) -> jax.Device:
    """The text is XLA's GpuTargetConfigProto."""
    (major, minor), shared = card.capability, card.shared_kibibytes * 2**10
    described = f"""
    platform_name: "CUDA"  device_description_str: "{card.name}"
    dnn_version_info {{ major: 9 }}  runtime_version {{ major: 12 minor: 9 }}
    gpu_device_info {{
      cuda_compute_capability {{ major: {major} minor: {minor} }}
      core_count: {card.cores}  fpus_per_core: {card.floats_per_core}
      clock_rate_ghz: {card.gigahertz}  device_memory_size: {card.mebibytes * 2**20}
      memory_bandwidth: {card.gigabytes_per_second * 10**9}
      l2_cache_size: {card.cache_mebibytes * 2**20}
      threads_per_warp: 32  threads_per_block_limit: 1024
      threads_per_core_limit: {card.threads_per_core}
      registers_per_block_limit: 65536  registers_per_core_limit: 65536
      shared_memory_per_block: 49152  shared_memory_per_core: {shared}
      shared_memory_per_block_optin: {shared - 2**10 * (major > 7)}
      block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
    }}"""
    found = topologies.get_topology_desc("card", "cuda", target_config=described, topology="1x1x1")
    return found.devices[0]
