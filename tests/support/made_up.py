"""Results for tests of what is computed from results."""

import itertools

from rlmatrix.model.setup import Setup
from rlmatrix.model.stack import Stack
from rlmatrix.model.trial import Pool, SkipRecord, Trial, now
from rlmatrix.results.cells import cells_of
from rlmatrix.results.gate import Results

_numbers = itertools.count()


def setup(torch="2.3.1", cuda="cu121", torchrl="0.4.0", python="3.11", packages=None, **changes):
    fields = {"scenario": "s", "row": "550", "driver": "550.90", "simulated": False, "gpu": "A100"}
    fields |= {
        "driver_version": "550.90",
        "platform": "linux",
        "engine": "docker",
        "lock": "l",
        "code": "c",
    }
    stack = Stack.of(torch, cuda, torchrl, torchrl, python).with_(**packages or {})
    return Setup(stack, **{**fields, **changes})


def simulated(**changes):
    fields = {"row": "simulated", "driver": "simulated", "simulated": True, "gpu": "Simulated GPU"}
    return setup(**{**fields, "driver_version": None, **changes})


def trial(outcome="pass", **changes):
    number = next(_numbers)
    has_signature = outcome not in ("pass", "not-run")
    fields = {"seed": number, "signature": f"{outcome} <- f" if has_signature else None}
    return Trial(f"t{number}", now(), outcome, **{**fields, **changes})


def pool(of, passes=0, failures=0, outcome="gpu-oom", **changes):
    trials = [trial(**changes) for _ in range(passes)]
    return Pool(of, trials + [trial(outcome, **changes) for _ in range(failures)], now())


def skipped(of, reason="no GPU", obstacle=None):
    return Pool(of, [SkipRecord(f"t{next(_numbers)}", now(), "not-run", reason, obstacle)], now())


def cells(*pools):
    return cells_of(list(pools))


def selected(*pools):
    """As a run hands them to the gate."""
    return Results(cells(*pools), has_every_selected_cell=True)


HOSTILE = (
    '</summary></template></pre><script>alert(1)</script><img src=x onerror=alert(2)>" onfocus="x '
    "| a | b\n# c\n```\n````\n**d** _e_ ~~f~~ [g](https://example.com) @octocat #12 :tada: "
    "\x1b[2J\x1b]0;title\x07\x00\r]]>"
)


def hostile_cells(text):
    """The text wherever a log, a script or a name could put it."""
    place = setup(scenario=text, gpu=text, settings={"env": {"A": text}}, asked_by=(text,))
    failing = pool(place, 1, 1, signature=text, lines=(text,), context_calls=(text,), step=1)
    return cells(failing, skipped(setup(scenario="other", gpu=text), text))
