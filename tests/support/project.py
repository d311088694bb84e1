"""A user's folder, and the real command run in it."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from rlmatrix.report import as_json
from rlmatrix.results.folders import cells_in

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "rlmatrix"]
STAND_IN = "include: [{torch: 9.1.0, cuda: cu126, torchrl: 9.1.0, python: 3.11}]\n"


class Project:
    def __init__(self, folder, **env):
        self.folder, self.env = folder, {**os.environ, **env}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def start(self, *arguments):
        pipe = subprocess.PIPE
        command = [*COMMAND, *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.folder, env=self.env, stdin=pipe, stdout=pipe, stderr=pipe, text=True
        )

    def run(self, *arguments, status=0, typed=None):
        process = self.start(*arguments)
        out, err = process.communicate(typed)
        assert process.returncode == status, f"{out}\n{err}"
        assert "Traceback" not in err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def cells(self, *folders):
        """As `report --format json` has them, without the second that starting it takes."""
        found = cells_in(*(self.folder / each for each in folders or ["results/local"]))
        return json.loads(as_json.render(found))["cells"]

    def by(self, *keys):
        """Each cell, under the values of these keys of it or of its stack."""
        found = {}
        for cell in self.cells():
            key = tuple({**cell, **cell["stack"]}[name] for name in keys)
            assert key not in found
            found[key] = cell
        return {key if len(keys) > 1 else key[0]: cell for key, cell in found.items()}

    def evidence(self):
        paths = sorted(self.folder.glob("results/local/evidence/*.json"))
        return [
            {**json.loads(p.read_text()), "output": p.with_suffix(".log").read_text()}
            for p in paths
        ]


def wait_until(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.05)


def processes_with(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if word.encode() in path.read_bytes():
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found
