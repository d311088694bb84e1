"""Whether the watch on a user's collectors is quiet on TorchRL's examples, and what it costs."""

import json
import os
from collections.abc import Iterator

import click

from bench.measure import Row, Workspace
from rlmatrix.results.cells import CellResult
from rlmatrix.results.folders import cells_in

_RELEASES = ("0.10.1", "0.13.3")
_REPOSITORY = os.environ.get("RLMATRIX_BENCH_TORCHRL", "https://github.com/pytorch/rl")
_SHORT = "collector.total_frames=400 collector.frames_per_batch=100 logger.backend="
_OFF_POLICY = f"{_SHORT} collector.init_random_frames=200 optim.utd_ratio=0.02"
_ON_POLICY = "env.env_name=InvertedPendulum-v4 logger.backend= logger.num_test_episodes=1"
_GYMNASIUM = f"{_OFF_POLICY} env.library=gymnasium"
_EXAMPLES = {
    "getting-started": "tutorials/sphinx-tutorials/getting-started-3.py",
    "iql": f"sota-implementations/iql/iql_online.py {_OFF_POLICY}",
    "dqn": f"sota-implementations/dqn/dqn_cartpole.py {_SHORT} collector.init_random_frames=300",
    "discrete-sac": f"sota-implementations/discrete_sac/discrete_sac.py {_GYMNASIUM}",
    "crossq": f"sota-implementations/crossq/crossq.py {_GYMNASIUM} env.name=Pendulum-v1",
    **{
        name: f"sota-implementations/{name}/{name}.py {_OFF_POLICY} env.name=Pendulum-v1"
        for name in ("sac", "td3", "ddpg")
    },
    "a2c": f"sota-implementations/a2c/a2c_mujoco.py {_ON_POLICY} collector.total_frames=1280",
    "ppo": f"sota-implementations/ppo/ppo_mujoco.py {_ON_POLICY} collector.total_frames=6144",
}


def measure(workspace: Workspace) -> Iterator[Row]:
    scenarios = {
        name: {
            "repo": _REPOSITORY,
            "command": ["python", *words.split()],
            "files": [os.path.dirname(words.split()[0])] if "sota" in words else [],
            "requires": [_gymnasium_for(words), "hydra-core", "tqdm"],
        }
        for name, words in _EXAMPLES.items()
    }
    stacks = [{"torch": "2.7.1", "torchrl": release, "force": True} for release in _RELEASES]
    matrix = {"include": stacks, "scenarios": scenarios}
    (workspace.folder / "matrix.yaml").write_text(json.dumps(matrix))
    workspace.rlmatrix("run", "--engine=venv", "--gpu=simulated", "--trials=1", "--resume")
    cells = [cell for cell in cells_in(workspace.folder / "results/local") if not cell.setup.mode]
    for cell in cells:
        name = f"{cell.setup.scenario} on {cell.setup.stack.torchrl}"
        click.echo(f"  {name}: {dict(cell.outcomes)} {[*cell.notes]}", err=True)
    checked = [cell for cell in cells if cell.has_checked_data]
    alarms = sum(map(_has_an_alarm, checked))
    yield Row("TorchRL's examples with an alarm", f"{alarms} of {len(checked)}", "0", not alarms)

    ppo = [cell.trials[-1] for cell in checked if cell.setup.scenario == "ppo"]
    slowest = max(ppo, key=lambda trial: trial.collectors[0].seconds_of_checks)
    checking = slowest.collectors[0].seconds_of_checks
    whole = slowest.seconds or 0
    measured = f"{checking:.2f} s of {whole:.0f} s"
    yield Row("the checks' CPU time in a PPO run", measured, "3%", checking < 0.03 * whole)


def _gymnasium_for(command: str) -> str:
    return "gymnasium[mujoco]==1.1.1" if "mujoco" in command else "gymnasium==1.1.1"


def _has_an_alarm(cell: CellResult) -> bool:
    uses = (use for trial in cell.trials for use in trial.collectors)
    return any(use.breaches or use.doubts for use in uses)
