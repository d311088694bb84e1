"""What a run says that it will cost, and that the shipped matrix keeps within the disk's bound."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from rlmatrix.image.layers import layers_of, unpacked_size
from rlmatrix.lock.obtain import settled_plan
from rlmatrix.matrix.load import load
from rlmatrix.plan.selection import Selection
from rlmatrix.run import disk, estimate
from support.project import ROOT

GB = 10**9


def estimate_of(cli, matrix, *more):
    Path("matrix.yaml").write_text(matrix)
    return json.loads(cli("plan", "--json", *more).out)["estimate"]


def test_the_downloads_are_those_of_the_locks_with_shared_wheels_once(cli):
    one, same_torch, other_torch = (
        estimate_of(cli, f"include: [{rows}]")["download_bytes"]
        for rows in (
            "{torch: 2.7.1, torchrl: 0.13.3}",
            "{torch: 2.7.1, torchrl: 0.13.3}, {torch: 2.7.1, torchrl: 0.9.2}",
            "{torch: 2.7.1, torchrl: 0.13.3}, {torch: 2.3.1, torchrl: 0.4.0}",
        )
    )
    assert 2.5 * GB < one < same_torch < one + 0.1 * GB and other_torch > 1.7 * one


def test_a_stack_without_a_lock_is_not_taken_to_be_free(cli):
    assert estimate_of(cli, "axes: {torch: 2.7.1, cuda: cu118}")["download_bytes"] > 2 * GB


def test_more_trials_take_longer_and_more_cores_and_cards_take_less(cli):
    def seconds(trials, cores, cards):
        Path("matrix.yaml").write_text(f"axes: {{torch: 2.7.1}}\ndefaults: {{trials: {trials}}}")
        plan = settled_plan(load(Path("matrix.yaml")), Selection())
        return estimate.estimate_plan(plan, estimate.Machine(cores, 2**38, cards)).seconds

    assert seconds(50, 2, 1) > seconds(50, 64, 1) > seconds(50, 64, 8) > seconds(5, 64, 8)


def test_a_run_says_its_cost_before_it_builds_and_not_when_nothing_is_missing(cli, fake):
    log = cli("run", "job.py").err
    assert log.index("of downloads") < log.index("building torch")
    assert "nothing to download" in cli("run", "job.py").err
    assert "this run takes" not in cli("run", "job.py", "--resume").err


class ModelledEngine:
    """Gives the fake host the sizes of real layers and wheels, and remembers the peak."""

    def __init__(self, fake, copies, monkeypatch):
        self.fake, self.copies, self.wheels, self.peak = fake, copies, set(), 0
        self._build_nothing = fake.build
        fake.copies_of_a_layer, fake.parts, fake.build = copies, self.parts, self.build
        fake.space_to_build = self.space_to_build
        fake.space_outside_cache = lambda: (self.copies * sum(self.layers().values()), None)
        monkeypatch.setattr(disk, "_free_for_the_cache", lambda: 10**12)
        monkeypatch.setattr(disk, "_drop_downloads", self.drop_downloads)
        monkeypatch.setattr(disk.files, "size_on_disk", lambda _: unpacked_size((*self.wheels,)))

    def parts(self, lock):
        return {layer.key: layer.estimated_size for layer in layers_of(lock.stored)}

    def layers(self):
        return {key: size for parts in self.fake.built.values() for key, size in parts.items()}

    def missing(self, lock):
        return [layer for layer in layers_of(lock.stored) if layer.key not in self.layers()]

    def space_to_build(self, lock):
        sizes = [layer.estimated_size for layer in self.missing(lock)]
        wheels = sum(unpacked_size(layer.pins) for layer in self.missing(lock))
        return wheels + self.copies * sum(sizes) + max(sizes, default=0)

    def drop_downloads(self):
        had_any, self.wheels = bool(self.wheels), set()
        return had_any

    def build(self, lock):
        in_transit = max((layer.estimated_size for layer in self.missing(lock)), default=0)
        self.wheels |= {pin for layer in self.missing(lock) for pin in layer.pins}
        self._build_nothing(lock)
        self.fake.built[self.fake.handle(lock)] = self.parts(lock)
        held = self.fake.space_outside_cache()[0] + unpacked_size((*self.wheels,))
        self.peak = max(self.peak, held + in_transit)


@pytest.mark.parametrize("cores", [2, 16])
@pytest.mark.parametrize("copies", [1, 2], ids=["classic store", "containerd"])
def test_the_shipped_stacks_run_in_60_gb_and_none_is_built_twice(
    cli, fake, monkeypatch, copies, cores
):
    shutil.copy(ROOT / "matrix.yaml", ".")
    fake.cores = cores
    engine = ModelledEngine(fake, copies, monkeypatch)
    log = cli("run", "job.py", "--only=driver=simulated", "--only=cuda=pypi").err
    builds = Counter(map(str, fake.builds))
    assert len(builds) >= 17 and set(builds.values()) == {1}
    assert "evicted" in log and 30 * GB < engine.peak <= 60 * GB


def test_another_torchrl_on_a_crowded_disk_keeps_the_torch_that_it_shares(cli, fake, monkeypatch):
    Path("matrix.yaml").write_text("axes: {torch: 2.7.1, torchrl: [0.9.2, 0.13.3], python: 3.11}")
    engine = ModelledEngine(fake, 1, monkeypatch)
    cli("run", "job.py", "--gpu=simulated", "--only=torchrl=0.9.2")
    monkeypatch.setattr(disk, "_free_for_the_cache", lambda: 6 * GB)
    cli("run", "job.py", "--gpu=simulated", "--only=torchrl=0.13.3")
    assert len(fake.built) == 2 and engine.wheels
