# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong stream, with own_device=cuda:0, return_same_td."""

import torch
from torchrl.collectors import Collector
from torchrl.envs import PendulumEnv


def is_on_default_stream():
    cuda = torch.cuda
    return not cuda.is_initialized() or cuda.current_stream() == cuda.default_stream()


def expect(what, expected, got):
    assert got == expected, f"{what}: expected {expected}, got {got}"


def wrong_stream(streams):
    """pytorch/rl#4146: between batches, the caller is on its own CUDA stream."""
    expect("the loop on the caller's stream", [True] * len(streams), streams)


def make_env():
    return PendulumEnv(device="cuda:0")


if __name__ == "__main__":
    streams = []
    collector = Collector(
        make_env(), frames_per_batch=12, total_frames=48, return_same_td=True
    )
    for _ in collector:
        streams += [is_on_default_stream()]
    collector.shutdown()
    wrong_stream(streams)
