"""Usage: python supervise.py TRIAL_FOLDER. Reads request.json there and writes evidence.json."""

import sys
from pathlib import Path

from rlmatrix_harness.supervisor.trial import main

if __name__ == "__main__":
    main(Path(sys.argv[1]))
