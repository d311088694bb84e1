"""Stand-ins for NVIDIA's hook, runtime, CDI specification and driver.

The engine's side of each request is real. The driver is the simulated one under another name.
Run as a program, this file is the hook or the runtime.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

GPU, DRIVER = "NVIDIA Stand-in", "550.90.07"
UUID = "GPU-00000000-0000-0000-0000-000000000000"
_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1")


def compile_driver(folder):
    from rlmatrix.hosts.simgpu import compile_into

    folder.mkdir(exist_ok=True)
    compile_into(folder, f'-DGPU_NAME="{GPU}"', f'-DDRIVER_NAME="{DRIVER}"')
    return folder


@contextlib.contextmanager
def other_work(env, card, size):
    """Holds bytes of a stand-in card in a process outside the run. Yields what ends it."""
    program = f"""
from rlmatrix_harness.libcuda import Driver
driver = Driver()
driver.open_context({card})
driver.allocate({size})
print(flush=True)
open(0).read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    harness = Path(__file__).parents[2] / "harness"
    with subprocess.Popen([sys.executable, "-c", program], cwd=harness, env=env, **pipes) as other:
        assert other.stdout.readline()
        yield other.stdin.close


def _inject(folder, bundle):
    config = json.loads(Path(bundle, "config.json").read_text())
    env = dict(each.split("=", 1) for each in config["process"].get("env", ()))
    if config.get("annotations", {}).get("io.kubernetes.cri.container-type") == "container":
        env.setdefault("NVIDIA_VISIBLE_DEVICES", "all")  # as the device plugin would
    if env.get("NVIDIA_VISIBLE_DEVICES", "void") == "void":
        return
    with open(f"{folder}/requests", "a") as log:
        print(env["NVIDIA_VISIBLE_DEVICES"], env.get("NVIDIA_DRIVER_CAPABILITIES"), file=log)
    for name in _LIBRARIES:
        shutil.copy(f"{folder}/driver/{name}", Path(bundle, config["root"]["path"], "usr/lib"))
    if added := _added_variables(folder):
        config["process"]["env"] += added
        Path(bundle, "config.json").write_text(json.dumps(config))


def install(folder, kind):
    compile_driver(folder / "driver")
    program = folder / ("nvidia-container-runtime-hook" if kind == "hook" else "runtime")
    program.write_text(f'#!/bin/sh\nexec {sys.executable} {__file__} {folder} {kind} "$@"\n')
    program.chmod(0o755)
    return program


@contextlib.contextmanager
def engine(kind):
    """This machine's own version of Docker. `kind` is `hook` or `runtime`. Yields its folder."""
    from support import dockerd

    with dockerd.new_folder() as folder:
        program = install(folder, kind)
        runtimes = {"nvidia": {"path": str(program)}} if kind == "runtime" else {}
        with dockerd.running(folder, {"runtimes": runtimes}):
            yield folder


def offer_by_cdi(folder):
    """Writes the driver's CDI specification, and returns its path."""
    mounts = [
        {"hostPath": f"{folder}/driver/{name}", "containerPath": f"/usr/lib/{name}"}
        | {"options": ["ro", "bind"]}
        for name in _LIBRARIES
    ]
    devices = [
        {"name": name, "containerEdits": {"env": [f"CDI_DEVICE={name}"]}} for name in ("all", UUID)
    ]
    specification = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices}
    specification["containerEdits"] = {"mounts": mounts, "env": _added_variables(folder)}
    (path := folder / "cdi/nvidia.json").write_text(json.dumps(specification))
    return path


def let_compute(folder):
    """From now on the runtime preloads the driver, and has the harness replace torch's kernels.
    So does a specification that is written later."""
    (folder / "variables").write_text("LD_PRELOAD=libcuda.so.1 RLMATRIX_SIM_LEDGER=/tmp/ledger")


def _added_variables(folder):
    path = Path(folder, "variables")
    return path.read_text().split() if path.exists() else []


if __name__ == "__main__":
    home, role, *arguments = sys.argv[1:]
    if role == "hook":
        _inject(home, json.load(sys.stdin)["bundle"])
    else:
        if "create" in arguments:
            _inject(home, arguments[arguments.index("--bundle") + 1])
        os.execvp("runc", ["runc", *arguments])
