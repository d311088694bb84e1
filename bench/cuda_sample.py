"""A pytest plugin that keeps a seeded sample of each file's CUDA tests."""

import itertools
import os
import random

import pytest


def _is_for_cuda(item: pytest.Item) -> bool:
    """Whether a test's class names CUDA, as in PyTorch, or its parameter does, as in TorchRL."""
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    devices = [str(value) for name, value in parameters.items() if "device" in name]
    named = item.nodeid.partition("::")[2].partition("[")[0]
    return "cuda" in " ".join([named, *devices]).lower()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    kept = []
    for path, group in itertools.groupby(filter(_is_for_cuda, items), lambda item: item.path):
        tests = sorted(group, key=lambda item: item.nodeid)
        random.Random(f"{os.environ['SAMPLE_SEED']} {path.name}").shuffle(tests)
        kept += sorted(tests[: int(os.environ["SAMPLE_SIZE"])], key=lambda item: item.nodeid)
    items[:] = kept
