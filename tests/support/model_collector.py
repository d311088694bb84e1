"""`stress`'s own search over a TorchRL that is only a list of bugs."""

import json
import tempfile
from pathlib import Path

from rlmatrix_harness.stress.case import from_words
from rlmatrix_harness.stress.failures import is_a_check
from rlmatrix_harness.stress.knowledge import Knowledge
from rlmatrix_harness.stress.probe import Variant
from rlmatrix_harness.stress.search import Search
from rlmatrix_harness.stress.tasks import carry_out, look_for, tasks_of


def traceback_of(function, exception, path="/site-packages/torchrl/a.py"):
    text = (
        f'Traceback (most recent call last):\n  File "{path}", line 1, in {function}\n{exception}\n'
    )
    return {"at": 0.5, "pid": 1, "text": text, "ignored": False, "types": [exception.split(":")[0]]}


def evidence_with(symptoms, is_script=False):
    """A crash, an exception or a hang hides the checks, as it does in a real case."""
    fatal = next((name for name in symptoms if not is_a_check(name)), "")
    fatal, _, message = fatal.partition(": ")
    kind, _, place = fatal.partition(" in ")
    main = {"pid": 1, "role": "main", "signal": None, "exit_code": 0, "ended": {"at": 1}}
    main |= {"fault": None, "python_stack": None}
    evidence = {"seconds": 1, "output": "", "processes": [main], "errors": [], "facts": {}}
    evidence |= {"not_run": None, "stopped": None, "early_reads": []}
    if kind.startswith("SIG"):
        main |= {"signal": kind.split()[0], "exit_code": None}
        if "overflow" in kind:
            main["fault"] = {"at": 1, "signal": "SIGSEGV", "overflow_in": place}
    elif kind == "hang":
        stack = (
            f'Thread 1:\n  File "/site-packages/torchrl/a.py", line 1 in {place}' if place else None
        )
        main |= {"ended": None, "exit_code": None, "python_stack": stack}
        evidence["stopped"] = {"at": 1, "stalled": True, "reports_progress": True, "silent_for": 3}
    elif fatal:
        main["exit_code"], evidence["errors"] = (
            1,
            [traceback_of(place, f"{kind}: {message or 'no'}")],
        )
    elif is_script and symptoms:
        raised = traceback_of(symptoms[0], "AssertionError: it is so", "finding.py")
        main["exit_code"], evidence["errors"] = 1, [raised]
    else:
        evidence["facts"]["violations"] = dict.fromkeys(symptoms, "it is so")
    return evidence


def has(case, words):
    """Whether the case has these options, and these calls among its own."""
    part = from_words(words)
    calls = part.calls if "calls=" in words else ()
    return part.options.items() <= case.options.items() and {*calls} <= {*case.calls}


class ModelRunner:
    """A bug is a symptom with the words that bring it about, or with a function of the case."""

    def __init__(self, bugs, in_fresh_processes=None, rounds_to_overflow=(0, 0), blind_styles=()):
        """`rounds_to_overflow` are for the lowered stack and for the usual one.

        A script in one of the `blind_styles` passes, whatever bugs there are.
        """
        self._lowered, self._usual = rounds_to_overflow
        self.bugs, self.runs, self.scripts = bugs, [], []
        self.lowered_a_stack = False
        self.lacks = ()  # the values that this host cannot run
        self.blind_styles = blind_styles
        self.tried_styles = []
        self._fresh_bugs = bugs if in_fresh_processes is None else in_fresh_processes

    @staticmethod
    def _symptoms(case, bugs):
        return [name for name, why in bugs if (why(case) if callable(why) else has(case, why))]

    def supported_part(self, case):
        lacking = [name for name, value in case.chosen if value in self.lacks]
        return case.without(*lacking), lacking

    def run_watched(self, case, *, is_patient, is_fresh=False, lowers_stack=True, rounds=None):
        self.runs.append(case)
        self.lowered_a_stack |= lowers_stack
        if rounds and rounds < self._lowered:
            return evidence_with([])
        bugs = self._fresh_bugs if is_patient or is_fresh else self.bugs
        return evidence_with(self._symptoms(case, bugs))

    def write_script(self, case, symptom, style, rounds=None):
        return f"raise SystemExit({json.dumps([symptom, str(case), style, rounds])})\n"

    def run_script(self, _case, script, *, is_fresh):
        symptom, words, style, rounds = json.loads(script.removeprefix("raise SystemExit(")[:-2])
        self.tried_styles.append(style)
        if is_fresh:
            self.scripts.append((symptom, words))
        if style in self.blind_styles or (rounds and rounds < self._usual):
            return evidence_with([], is_script=True)
        symptoms = self._symptoms(from_words(words), self._fresh_bugs if is_fresh else self.bugs)
        shown = [name for name in symptoms if name == symptom or not is_a_check(name)]
        return evidence_with(shown, is_script=True)


def facts_for(job, runner, most=None):
    """What the harness would report. With `most`, its time runs out after so many cases."""
    tasks = tasks_of(job)
    with tempfile.TemporaryDirectory() as name:
        knowledge = Knowledge(Path(name), job["known"])
        variants = [Variant(**variant) for variant in job["variants"]]
        search = Search(knowledge, runner, job["rounds"], variants)
        for probe in job["probes"]:
            look_for(probe, search)
        cases = [carry_out(task, job, search) for task in tasks[:most]]
        findings = knowledge.proofs()
    return {"cases": cases, "findings": findings, "ran_out_of_time": len(cases) < len(tasks)}
