"""Usage: python -m rlmatrix_harness.scenarios MODULE SETTINGS_AS_JSON"""

import importlib
import json
import multiprocessing
import os
import sys

from rlmatrix_harness import events
from rlmatrix_harness.hooks import quick_imports

if __name__ == "__main__":
    events.phase("start-up")
    module_name = sys.argv[1]
    settings = json.loads(sys.argv[2])
    quick_imports.install()
    os.environ[quick_imports.VARIABLE] = "1"  # for the workers
    # Before torchrl is imported, which would otherwise choose.
    multiprocessing.set_start_method(settings.pop("start_method", "spawn"))
    try:
        scenario = importlib.import_module(f"rlmatrix_harness.scenarios.{module_name}")
        scenario.run(**settings)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        os._exit(1)  # an orderly exit would wait for workers that nobody will stop
