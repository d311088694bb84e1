"""Random numbers for a CPU twin, from the CUDA generator's state."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from rlmatrix_harness.simgpu import operators
from rlmatrix_harness.simgpu.tensors import CPU


@contextlib.contextmanager
def random_state(
    name: str, device: torch.device, args: list[Any], kwargs: dict[str, Any]
) -> Iterator[None]:
    """Draw from the CUDA generator's seed and offset, and leave the CPU's stream where it was.

    An operator that takes a generator gets one for the CPU, in its place in `args` or `kwargs`.
    """
    if not operators.has_tag(name, "nondeterministic_seeded"):
        yield
        return
    names = [argument.name for argument in operators.arguments(name)]
    position = names.index("generator") if "generator" in names else None
    if position is not None and position < len(args):
        given = args[position]
    else:
        given = kwargs.get("generator")
    index = torch.cuda.current_device() if device.index is None else device.index
    source = given or torch.cuda.default_generators[index]
    if source.device.type != "cuda":
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    seed = hash((source.initial_seed(), source.get_offset())) % 2**63
    source.set_offset(source.get_offset() + 4)

    if position is None:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
        return
    generator = torch.Generator(CPU).manual_seed(seed)
    if position < len(args):
        args[position] = generator
    else:
        kwargs["generator"] = generator
    yield
