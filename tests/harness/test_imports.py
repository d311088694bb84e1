"""The hooks that wait for the workload's own import of a module."""

import subprocess
import sys

from support.project import ROOT

PROGRAM = """
import gc, os
from rlmatrix_harness.hooks import imports, quick_imports
quick_imports.install()
imports.after_import("torch", lambda module: print("first", module.COLLECTED))
imports.after_import("torch", lambda module: print("second"))
try:
    import torch
except KeyError:
    print("failed", gc.isenabled())
os.environ["READY"] = "1"
import torch
print("imported", gc.isenabled())
"""


def test_collections_pause_only_during_the_import_and_hooks_wait_for_one_that_works(tmp_path):
    (tmp_path / "torch.py").write_text(
        "import gc, os\nos.environ['READY']\nCOLLECTED = gc.isenabled()"
    )
    env = {"PYTHONPATH": f"{ROOT}/harness:{tmp_path}"}
    done = subprocess.run([sys.executable, "-Sc", PROGRAM], env=env, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["failed True", "first False", "second", "imported True"]
