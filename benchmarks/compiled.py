"""Compiles a preset's training step for an H100 that is not there, and reads what it would store.

usage: python benchmarks/compiled.py [PRESET ...]

It needs jax-cuda12-plugin, jax-cuda12-pjrt and nvidia-cuda-nvcc-cu12, and no GPU. Nothing is timed.
"""

import importlib.util
import math
import os
import re
import sys

import jax
from common import record
from jax.experimental import topologies
from kgjax.configs import declaration

import kgjax
from kgjax.evaluation import Evaluator
from kgjax.methods import code_of
from kgjax.runtime.hardware import Hardware

PRESETS = ["nbfnet:fb15k237", "transe_mtp:fb15k"]
MEMORY = 80 * 2**30
# XLA's GpuTargetConfigProto, with the card's published figures.
H100 = f"""
platform_name: "CUDA"  device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info {{ major: 9 }}  runtime_version {{ major: 12 minor: 9 }}
gpu_device_info {{
  cuda_compute_capability {{ major: 9 }}  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  device_memory_size: {MEMORY}  memory_bandwidth: 3352000000000  l2_cache_size: {50 * 2**20}
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
}}"""
_KERNEL = re.compile(r"^\s*(?:ROOT )?\S+ = (.*?) (?:fusion|custom-call|copy|sort)\(", re.MULTILINE)
_ARRAY = re.compile(r"[a-z]+(\d*)\[([\d,]*)\]")


def measure(preset: str, card: jax.Device) -> dict[str, float]:
    config = kgjax.load_config(preset)
    evaluator = Evaluator(kgjax.load_data(config.data.name), hardware=Hardware(True, 1, MEMORY))
    (stage,) = code_of(declaration(config.method)).build_stages(config, evaluator)
    on_card = jax.sharding.SingleDeviceSharding(card)
    state, arrays = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=on_card),
        (jax.eval_shape(stage.init, jax.random.key(0)), stage.batch(0, 0).arrays),
    )
    return sizes_of(stage.lower(state, arrays).compile())


def sizes_of(program: jax.stages.Compiled) -> dict[str, float]:
    """Each kernel counts once, with all of its outputs, even those that it updates in place."""
    outputs = _KERNEL.findall(program.as_text())
    written = sum(
        int(bits or 8) // 8 * math.prod(int(size) for size in shape.split(",") if size)
        for bits, shape in _ARRAY.findall(" ".join(outputs))
    )
    scratch = program.memory_analysis().temp_size_in_bytes
    return {"scratch_bytes": scratch, "written_bytes": written, "kernels": len(outputs)}


def absent_card() -> jax.Device:
    compiler = importlib.util.find_spec("nvidia.cuda_nvcc").submodule_search_locations[0]
    os.environ["XLA_FLAGS"] = f"--xla_gpu_autotune_level=0 --xla_gpu_cuda_data_dir={compiler}"
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    jax.config.update("jax_platforms", "cpu")
    topology = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1")
    return topology.devices[0]


def main() -> None:
    card = absent_card()
    for preset in sys.argv[1:] or PRESETS:
        measured = measure(preset, card)
        record(f"compiled/{preset.replace(':', '-')}", {"preset": preset} | measured)
        print(preset, measured, flush=True)


if __name__ == "__main__":
    main()
