"""Writes a case out: with every check for the harness, or with one as a script for a bug report."""

import ast
import hashlib
import textwrap
from collections.abc import Mapping

from rlmatrix_harness.stress import holdings, library
from rlmatrix_harness.stress.case import Case, write_program
from rlmatrix_harness.stress.failures import is_an_overflow
from rlmatrix_harness.stress.options import ENDINGS_IN_A_GLOBAL, has_processes, settings_of
from rlmatrix_harness.stress.program import (
    INDENT,
    WIDTH,
    Checks,
    Form,
    Program,
    call,
    indented,
    literal,
)
from rlmatrix_harness.stress.subjects import SUBJECTS, parts, users_env

# The lists that a program can fill. A check reads one by having a parameter of its name.
_RECORDS = (
    "frames texts devices kept held left paused counts results parameters survivors processes "
    "streams ages steps"
).split()
_RECORDS_THAT_NEED_OUR_ENV = ("frames", "texts", "kept", "results")
_OPTIONS_OF_THE_POLICY = "policy policy_factory scheme policy_device learner_device device".split()
# A script has one of TorchRL's envs, or ours with only what its check reads, or all that the
# search had, such as late envs.
STYLES = ("stock", "lean", "full")
_SECONDS_FOR_A_HANG = 120
_SECONDS_FOR_AN_EXIT = 60
_CENSUS_IN_WORKERS = """\
os.register_at_fork(after_in_child=open_census)
if __name__ != "__main__":  # a spawned worker
    open_census()"""
# A queue pickles in a thread that only prints an exception, and the reader then waits for ever.
_IN_A_QUEUES_THREAD = (" in assert_spawning", " in dumps", " in reduce_tensor", " in _share_cuda_")
_ABRUPT_EXIT = """\
except BaseException:
    traceback.print_exc()
    for worker in multiprocessing.active_children():
        worker.kill()
    os._exit(1)
os._exit(0)  # Python's own exit can wait for ever for a collector"""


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


def _records_of(check: str) -> list[str]:
    return [name for name in library.checks()[check].parameters if name in _RECORDS]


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
    ending = f'if __name__ == "__main__":\n    {run_main}'
    return _assemble(program, _main_body(program, program.lines, check_lines), ending, renamed)


def digest(case: Case) -> str:
    """Return a name for the case's program, which is the same on every stack."""
    return hashlib.sha256(watched(case, {}).encode()).hexdigest()[:12]


def styles_for(case: Case, symptom: str) -> list[str]:
    """Return the styles in which a script could still show this symptom, from the shortest."""
    if case.has_users_env:
        return ["full"]
    records = _records_of(symptom) if symptom in library.checks() else []
    reads_frames = any(record in _RECORDS_THAT_NEED_OUR_ENV for record in records)
    suits_stock = parts.suits_a_stock_env(settings_of(case.options)) and "ask" not in case.calls
    if suits_stock and not reads_frames:
        return list(STYLES)
    return [style for style in STYLES if style != "stock"]


def script(
    case: Case, symptom: str, style: str, renamed: Mapping[str, str], rounds: int | None = None
) -> str:
    """Return a program that needs only torch and torchrl, and fails with this symptom.

    One for a stack overflow lowers its stack, unless `rounds` says how long it must age without.
    """
    expected = checks_for(case).get(symptom)  # None unless the symptom is one of its checks
    is_full = style == "full"
    form = Form(
        records=_records_of(symptom) if expected is not None else (),
        has_fixture_env=style != "stock",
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
        check_lines.append(call(symptom, *form.records, **_as_keywords(expected)))
    elif case.subject == "fitness":  # whose checks step the env, and so may crash or hang
        lines += [call(check) for check in checks_for(case)]
    if program.has_fatal_fault and symptom.startswith(("hang", "unreported")):
        lines = _passing_if_it_raises(lines)
    lines = _showing_a_silent_failure(lines, symptom)
    ending = _ending(program, symptom)
    source = _assemble(program, _main_body(program, lines, check_lines), ending, renamed)
    return f"{_docstring(case, symptom)}\n\n{source}"


def _check_reads(key: str, symptom: str) -> bool:
    """Whether the symptom is a check that reads this entry of the frames."""
    return f'"{key}"' in library.definitions().get(symptom, "")


def _needs_a_policy(case: Case, symptom: str) -> bool:
    program = write_program(case, Form())
    has_a_policy_option = any(name in case.options for name in _OPTIONS_OF_THE_POLICY)
    is_updated = program.model.version > 1 or program.settings.update_at_each_batch
    is_checked = _check_reads("action", symptom)
    is_required = case.subject in ("batched", "evaluator")
    return bool(has_a_policy_option or is_updated or is_checked or is_required)


def _passing_if_it_raises(lines: list[str]) -> list[str]:
    """Return the lines inside a handler, for a script whose bug is that a fault is not raised."""
    return [
        "try:",
        *indented(lines),
        "except Exception as error:",
        '    print("raised, as it should:", error, flush=True)',
        "    for worker in multiprocessing.active_children():",
        "        worker.kill()",
        "    return",
    ]


def _showing_a_silent_failure(lines: list[str], symptom: str) -> list[str]:
    """Return the lines with what makes a hang, or a thread's exception, end the script."""
    if symptom.startswith("hang at exit"):  # where Python no longer handles signals
        return [*lines, f"faulthandler.dump_traceback_later({_SECONDS_FOR_AN_EXIT}, exit=True)"]
    if _needs_an_alarm(symptom):
        handler = "signal.signal(signal.SIGALRM, signal.default_int_handler)"
        return [handler, f"signal.alarm({_SECONDS_FOR_A_HANG})  # shows where it waits", *lines]
    if symptom.startswith("in a thread"):
        return ["threading.excepthook = fail", *lines]
    return lines


def _needs_an_alarm(symptom: str) -> bool:
    """Whether a script with this symptom waits for ever, before its exit."""
    if symptom.startswith("hang"):
        return not symptom.startswith("hang at exit")
    return symptom.endswith(_IN_A_QUEUES_THREAD)


def _ending(program: Program, symptom: str) -> str:
    """Return a script's last lines, which run main() and give the exit status."""
    lines = ["main()"]
    if _needs_an_alarm(symptom):  # whose exception a finalizer or a handler may have swallowed
        lines.append('assert signal.alarm(0), "it hung"')
    if has_processes(program.settings) and not program.settings.ending:
        lines = ["try:", *indented(lines), *_ABRUPT_EXIT.splitlines()]
    return "\n".join(['if __name__ == "__main__":', *indented(lines)])


def _docstring(case: Case, symptom: str) -> str:
    """Return a script's docstring, which spells the name of a check with spaces."""
    spaced = symptom.replace("_", " ")
    docstring = textwrap.fill(f'"""{spaced}, with {case}."""', WIDTH)
    if "\n" in docstring:
        docstring = docstring.removesuffix('"""') + '\n"""'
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


def _assemble(program: Program, body: list[str], ending: str, renamed: Mapping[str, str]) -> str:
    """Return the whole text: imports, fixtures, its own definitions, main() and the ending."""
    main = "\n".join(["def main():", *indented(body)])
    definitions = [_format(source) for source in (*program.definitions, main)]
    if "census" in library.names_in(main):
        definitions.append(_CENSUS_IN_WORKERS)
    fixtures = library.used_by(*[_without_rebinding(source) for source in definitions])
    sources = [*fixtures, *definitions, ending]
    return "\n\n\n".join([library.imports_for(sources, renamed), *sources]) + "\n"


def _without_rebinding(source: str) -> str:
    """Return only the right side of `kill = watch.noting(kill)`, and any other source whole.

    The name would count as set by the program, and its fixture would be left out.
    """
    if "watch.noting" in source:
        return source.partition(" = ")[2]
    return source


def _format(source: str) -> str:
    return "\n".join(_break_if_long(line) for line in source.splitlines())


def _break_if_long(line: str) -> str:
    """Return the line, with its last call or list broken as ruff would if it is too long."""
    code = line.strip()
    if len(line) <= WIDTH or code.endswith(":"):
        return line
    value = getattr(ast.parse(code).body[0], "value", None)
    if isinstance(value, ast.Call):
        items: list[ast.expr | ast.keyword] = [*value.args, *value.keywords]
    elif isinstance(value, ast.List):
        items = list(value.elts)
    else:
        return line
    indent = line[: len(line) - len(line.lstrip())]
    opening = indent + code[: items[0].col_offset]
    closing = indent + code[-1]
    texts = [code[item.col_offset : item.end_col_offset] for item in items]
    on_one_line = indent + INDENT + ", ".join(texts)
    if isinstance(value, ast.Call) and len(on_one_line) <= WIDTH:
        return "\n".join([opening, on_one_line, closing])
    one_to_a_line = [f"{indent}{INDENT}{text}," for text in texts]
    return "\n".join([opening, *one_to_a_line, closing])
