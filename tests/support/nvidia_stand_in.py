"""A Docker engine of the tests' own, with stand-ins for NVIDIA's hook, runtime and driver.

The engine's side of each request is real. The driver is the simulated one under another name.
Run as a program, this file is the hook or the runtime.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

GPU, DRIVER = "NVIDIA Stand-in", "550.90.07"


def compile_driver(folder):
    from rlmatrix.hosts.simgpu import compile_into

    folder.mkdir(exist_ok=True)
    compile_into(folder, f'-DGPU_NAME="{GPU}"', f'-DDRIVER_NAME="{DRIVER}"')
    return folder


def _inject(folder, bundle):
    config = json.loads(Path(bundle, "config.json").read_text())
    env = dict(each.split("=", 1) for each in config["process"].get("env", ()))
    if config.get("annotations", {}).get("io.kubernetes.cri.container-type") == "container":
        env.setdefault("NVIDIA_VISIBLE_DEVICES", "all")  # as the device plugin would
    if env.get("NVIDIA_VISIBLE_DEVICES", "void") == "void":
        return
    with open(f"{folder}/requests", "a") as log:
        print(env["NVIDIA_VISIBLE_DEVICES"], env.get("NVIDIA_DRIVER_CAPABILITIES"), file=log)
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        shutil.copy(f"{folder}/driver/{name}", Path(bundle, config["root"]["path"], "usr/lib"))


def install(folder, kind):
    compile_driver(folder / "driver")
    program = folder / ("nvidia-container-runtime-hook" if kind == "hook" else "runtime")
    program.write_text(f'#!/bin/sh\nexec {sys.executable} {__file__} {folder} {kind} "$@"\n')
    program.chmod(0o755)
    return program


@contextlib.contextmanager
def engine(kind):
    """`kind` is `hook` or `runtime`. Yields the engine's folder, which has its socket."""
    with tempfile.TemporaryDirectory(prefix="rlmatrix-test-") as name:  # short, for the sockets
        folder = Path(name)
        program = install(folder, kind)
        (folder / "daemon.json").write_text("{}")
        command = [
            *("unshare", "--net", "--mount", "dockerd", "--bridge=none", "--iptables=false"),
            *(f"--host=unix://{folder}/socket", f"--config-file={folder}/daemon.json"),
            *(f"--data-root={folder}/data", f"--exec-root={folder}/run", f"--pidfile={folder}/pid"),
            f"--containerd-namespace={uuid.uuid4().hex}",
            *([f"--add-runtime=nvidia={program}"] if kind == "runtime" else []),
        ]
        env = {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}
        log = (folder / "log").open("w")
        with log, subprocess.Popen(command, env=env, stdout=log, stderr=log) as daemon:
            try:
                while "API listen on" not in (folder / "log").read_text():
                    assert daemon.poll() is None, (folder / "log").read_text()
                    time.sleep(0.2)
                yield folder
            finally:
                daemon.terminate()


if __name__ == "__main__":
    home, role, *arguments = sys.argv[1:]
    if role == "hook":
        _inject(home, json.load(sys.stdin)["bundle"])
    else:
        if "create" in arguments:
            _inject(home, arguments[arguments.index("--bundle") + 1])
        os.execvp("runc", ["runc", *arguments])
