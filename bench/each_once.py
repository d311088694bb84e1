"""Usage, as a trial without the tracer: each_once.py COUNT [WORDS...].

Runs so many drawn cases of `stress` once, in forked processes, and then those given in words.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

_LANES = 6
_OF_A_CASE = {"contained": True, "gpu": False, "watch_memory": False, "is_brief": True}


def _lane(count: int, in_words: list[str], request: dict[str, Any]) -> None:
    from rlmatrix_harness.stress import draw, emit, release, warm
    from rlmatrix_harness.stress.case import from_words

    _manager = release.start_shared_memory_manager()
    for number in range(count + len(in_words)):
        try:
            Path(f"{number}.taken").touch(exist_ok=False)
        except FileExistsError:
            continue
        is_drawn = number < count
        asked = draw.draw(number) if is_drawn else from_words(in_words[number - count])
        case, lacking = release.supported_part(asked)
        if lacking and not is_drawn:  # as in a run
            continue
        # Three times the usual wait, since measuring coverage slows a case.
        warm.run(emit.watched(case, release.RENAMED), request, 3, is_fresh=False)


def _run_cases(count: int, in_words: list[str]) -> None:
    import gc

    from rlmatrix_harness.stress import release, warm  # noqa: F401  (which imports TorchRL)

    del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]
    request = json.loads(Path("../request.json").read_text()) | _OF_A_CASE
    request |= {"trace": True, "prints_progress": False, "streams": False}
    gc.freeze()
    for _ in [warm.in_child(_lane, count, in_words, request) for _ in range(_LANES)]:
        os.wait()


if __name__ == "__main__":
    if os.environ["RLMATRIX_EVENTS"]:  # start again without the hooks, as `stress` does
        variables = {**os.environ, "RLMATRIX_EVENTS": "", "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
        sys.exit(subprocess.call([sys.executable, *sys.argv], env=variables))
    _run_cases(int(sys.argv[1]), sys.argv[2:])
