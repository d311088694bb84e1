"""`./nox -s fidelity`, as far as it goes without torch. test_torch.py runs it on the stand-in."""

import os
import subprocess

import pytest

from fidelity import comparison, session
from rlmatrix.hosts.gpus import hardware
from rlmatrix.matrix.builtins import BUILTINS
from rlmatrix.matrix.load import load
from rlmatrix.model.trial import Trial
from rlmatrix.report import terminal
from rlmatrix.results.cells import CellResult
from support import made_up, nvidia_stand_in
from support.project import ROOT


def fidelity(folder, **env):
    command = [ROOT / "nox", "-s", "fidelity", "--", "--folder", folder]
    return subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True)


@pytest.mark.skipif(bool(hardware.nvidia_sign()), reason="this machine has a real GPU")
def test_without_a_card_it_says_so(tmp_path):
    done = fidelity(tmp_path)
    assert done.returncode == 3 and "needs an NVIDIA GPU, and CUDA finds none" in done.stderr


def test_without_wheels_it_says_how_to_get_them(tmp_path):
    driver = nvidia_stand_in.compile_driver(tmp_path / "driver")
    done = fidelity(tmp_path, LD_LIBRARY_PATH=str(driver))
    assert done.returncode == 3 and "-- --fetch" in done.stderr


def test_it_runs_every_built_in_scenario_and_asks_every_question():
    assert {*BUILTINS, *comparison.ASSUMPTIONS} <= {*load(session.MATRIX).matrix.scenarios}


def cell(scenario, outcome, signature=None, **more):
    trial = Trial("t", "2026-01-01T00:00:00Z", outcome, 0, signature, **more)
    return CellResult(made_up.setup(scenario=scenario), [trial])


def test_it_shows_what_differs_and_takes_no_missing_verdict_for_agreement():
    real = [
        cell("same", "pass", cuda_contexts=2),
        cell("contexts", "pass", cuda_contexts=3),
        cell("crash", "segfault", "SIGSEGV in libcuda.so.1"),
        cell("gap", "pass"),
        cell("no-room", "cuda-error", "CUDA error: busy", lines=("what the driver said",)),
    ]
    simulated = [cell(name, "pass", cuda_contexts=2) for name in ("same", "contexts", "crash")]
    pairs = comparison.compare(real, [*simulated, cell("gap", "not-run")])
    assert [each.work for each in pairs if each.differs] == ["contexts", "crash"]
    text = terminal.render(comparison.report(real[0].setup, pairs, real))
    assert "2 disagree · 1 agree · 1 without a verdict" in text
    assert "`gpu-oom`? NO" in text and "what the driver said" in text


def test_a_probe_without_a_verdict_is_no_answer():
    real = [cell("room", "not-run"), cell("no-room", "gpu-oom"), cell("gap", "not-run")]
    assert comparison.unanswered(real) == ["room"]
