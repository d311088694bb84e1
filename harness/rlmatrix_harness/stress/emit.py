"""Writes a case out: with every check for the harness, or with one as a script for a bug report."""

import hashlib
import textwrap
from collections.abc import Mapping

from rlmatrix_harness.stress import endings, holdings, layout, library
from rlmatrix_harness.stress.case import Case, write_program
from rlmatrix_harness.stress.failures import is_an_overflow
from rlmatrix_harness.stress.options import (
    ENDINGS_IN_A_GLOBAL,
    has_processes,
    is_multi,
    settings_of,
)
from rlmatrix_harness.stress.program import WIDTH, Checks, Form, Program, call, literal
from rlmatrix_harness.stress.subjects import SUBJECTS, parts, pendulum, users_env

# The lists that a program can fill. A check reads one by having a parameter of its name.
_RECORDS = (
    "frames texts devices kept held left paused counts results parameters survivors processes "
    "streams ages steps delivered"
).split()
_RECORDS_THAT_NEED_OUR_ENV = ("frames", "texts", "kept", "results")
_OPTIONS_OF_THE_POLICY = "policy policy_factory scheme policy_device learner_device device".split()
# A script has one of TorchRL's envs, or ours with only what its check reads, or all that the
# search had, such as late envs.
STYLES = ("stock", "lean", "full")


def checks_for(case: Case) -> Checks:
    """Return the checks that hold for the case, in the order in which they run."""
    program = write_program(case, Form())
    if program.has_fatal_fault and program.model.has_called("kill", "start"):
        return {}  # no frame is due, and no call need wait for the worker that failed
    if case.has_users_env:
        return users_env.checks_for(program)
    checks = holdings.checks_for(program)  # first, since they hold even if the frames are broken
    may_still_be_filling = program.is_left_open and program.settings.replay_buffer
    if program.ages:
        checks |= holdings.checks_for_aging(program)
    elif not may_still_be_filling:
        checks |= SUBJECTS[case.subject].checks(program)  # which count if no fault strikes
    if program.has_fatal_fault and _must_report_its_fault(program):
        checks = {"unreported_fault": {}, **checks}
    return checks


def _must_report_its_fault(program: Program) -> bool:
    """Whether a call waits for the env that failed. One that runs ahead may fail unseen."""
    settings = program.settings
    model = program.model
    waits = model.has_called("iterate", "train") or settings.collector != "async"
    return waits and settings.subject != "batched" and not model.has_called("cancel")


def _records_of(check: str, *, is_stock: bool = False) -> list[str]:
    parameters = library.checks(is_stock=is_stock)[check].parameters
    return [name for name in parameters if name in _RECORDS]


def watched(
    case: Case, renamed: Mapping[str, str], rounds: int | None = None, *, lowers_stack: bool = True
) -> str:
    """Return the program that the search runs. With `rounds`, it ages for that many."""
    checks = checks_for(case)
    form = Form(
        records={record for check in checks for record in _records_of(check)},
        has_policy=not case.has_users_env,
        is_watched=True,
        lowers_stack=lowers_stack,
        rounds=rounds,
    )
    program = write_program(case, form)
    check_lines = [
        call("watch.check", check, *_records_of(check), **_as_keywords(expected))
        for check, expected in checks.items()
    ]
    if program.settings.fault and program.has_fatal_fault:
        program.definitions.append("strike = watch.noting(strike)")
    if "kill" in case.calls:
        program.definitions.append("kill = watch.noting(kill)")
    run_main = "watch.run(main, exits=True)" if program.settings.ending else "watch.run(main)"
    body = _main_body(program, program.lines, check_lines)
    return layout.assemble(program, body, [run_main], renamed)


def digest(case: Case) -> str:
    """Return a name for the case's program, which is the same on every stack."""
    return hashlib.sha256(watched(case, {}).encode()).hexdigest()[:12]


def styles_for(case: Case, symptom: str) -> list[str]:
    """Return the styles in which a script could still show this symptom, from the shortest."""
    if case.has_users_env:
        return ["full"]
    return [style for style in STYLES if style != "stock" or _has_stand_ins(case, symptom)]


def _has_stand_ins(case: Case, symptom: str) -> bool:
    """Whether a script could do without our env and policy, and pass on a sound TorchRL."""
    settings = settings_of(case.options)
    asks_our_env = case.subject == "env" and "ask" in case.calls
    if asks_our_env or symptom == "unreported_fault" or not parts.suits_a_stock_env(settings):
        return False
    if _needs_a_policy(case, symptom) and not pendulum.suits_its_policy(settings):
        return False
    records = _records_of(symptom, is_stock=True) if symptom in library.checks() else []
    if any(record in _RECORDS_THAT_NEED_OUR_ENV for record in records):
        return False
    if "delivered" in records and settings.compact_obs:  # which drops the count of steps
        return False
    text = script(case, symptom, "stock", {})
    return not any(library.definitions()[ours] in text for ours in ("Env", "Policy"))


def script(
    case: Case, symptom: str, style: str, renamed: Mapping[str, str], rounds: int | None = None
) -> str:
    """Return a program that needs only torch and torchrl, and fails with this symptom.

    One for a stack overflow lowers its stack, unless `rounds` says how long it must age without.
    """
    expected = checks_for(case).get(symptom)  # None unless the symptom is one of its checks
    is_full = style == "full"
    is_stock = style == "stock"
    form = Form(
        records=_records_of(symptom, is_stock=is_stock) if expected is not None else (),
        is_stock=is_stock,
        has_policy=not case.has_users_env and (is_full or _needs_a_policy(case, symptom)),
        has_echo=is_full or _check_reads("echo", symptom),
        has_lag=is_full,
        lowers_stack=is_an_overflow(symptom) and not rounds,
        rounds=rounds,
    )
    program = write_program(case, form)
    lines = list(program.lines)
    check_lines = []
    if expected is not None:
        parameters = library.checks(is_stock=is_stock)[symptom].parameters
        wanted = {name: value for name, value in expected.items() if name in parameters}
        check_lines.append(call(symptom, *form.records, **_as_keywords(wanted)))
    elif case.subject == "fitness":  # whose checks step the env, and so may crash or hang
        lines += [call(check) for check in checks_for(case)]
    if program.has_fatal_fault and symptom.startswith(("hang", "unreported")):
        lines = endings.passing_if_it_raises(program, lines)
    lines = endings.showing_a_silent_failure(lines, symptom)
    main, entry = endings.around(program, _main_body(program, lines, check_lines), symptom)
    source = layout.assemble(program, main, entry, renamed)
    return f"{_docstring(case, symptom)}\n\n{source}"


def _check_reads(key: str, symptom: str) -> bool:
    """Whether the symptom is a check that reads this entry of the frames."""
    return f'"{key}"' in library.definitions().get(symptom, "")


def _needs_a_policy(case: Case, symptom: str) -> bool:
    program = write_program(case, Form())
    has_a_policy_option = any(name in case.options for name in _OPTIONS_OF_THE_POLICY)
    is_updated = program.model.version > 1 or program.settings.update_at_each_batch
    is_checked = _check_reads("action", symptom)
    calls_that_read_it = ("reload", "resume", "ask_policy")
    is_read = case.subject == "collector" and program.model.has_called(*calls_that_read_it)
    finalizes_its_scheme = is_multi(program.settings) and program.settings.ending == "exit"
    is_required = case.subject in ("batched", "evaluator") or is_read or finalizes_its_scheme
    return bool(has_a_policy_option or is_updated or is_checked or is_required)


def _docstring(case: Case, symptom: str) -> str:
    """Return a script's docstring, which spells the name of a check with spaces."""
    spaced = symptom.replace("_", " ")
    docstring = textwrap.fill(f'"""{spaced}, with {case}."""', WIDTH, break_long_words=False)
    if symptom not in library.definitions():
        docstring = docstring.replace(spaced, symptom, 1)
    return docstring


def _as_keywords(expected: Mapping[str, object]) -> dict[str, str]:
    return {name: _short_literal(value) for name, value in expected.items()}


def _short_literal(value: object) -> str:
    """Return a value's source, as a repetition or a range if it is a long list that is one."""
    if isinstance(value, list) and len(value) > 4:
        if len(set(value)) == 1:
            return f"[{value[0]}] * {len(value)}"
        if value == list(range(value[0], value[-1] + 1)):
            return f"range({value[0]}, {value[-1] + 1})"
    return literal(value)


def _main_body(program: Program, lines: list[str], check_lines: list[str]) -> list[str]:
    """Return the lines of main(): what it records in, the calls, and the checks."""
    settings = program.settings
    body = []
    if settings.ending in ENDINGS_IN_A_GLOBAL:
        body.append(f"global {SUBJECTS[settings.subject].variable}")
    if _sets_its_start_method(program):
        body.append(f'multiprocessing.set_start_method("{settings.start_method}", force=True)')
    for name in _RECORDS:
        if name in program.form.records and name != "survivors":
            body.append(f"{name} = []")
    body += lines
    if "survivors" in program.form.records:
        body.append("survivors = living_workers()")
    return body + check_lines


def _sets_its_start_method(program: Program) -> bool:
    settings = program.settings
    is_a_parallel_env = settings.subject == "env" and settings.env == "parallel"
    if is_a_parallel_env and settings.start_method == "spawn" and not program.form.is_watched:
        return False  # that is its default, which a script need not state
    return has_processes(settings)
