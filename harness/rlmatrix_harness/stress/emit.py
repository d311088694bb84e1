"""Writes a case out: with every check for the harness, or with one as a script for a bug report."""

import ast
import hashlib
import textwrap
from collections.abc import Mapping

from rlmatrix_harness.stress import holdings, library
from rlmatrix_harness.stress.case import Case, write
from rlmatrix_harness.stress.failures import is_an_overflow
from rlmatrix_harness.stress.options import IN_A_GLOBAL, has_processes, settings_of
from rlmatrix_harness.stress.program import WIDTH, Checks, Form, Program, call, literal
from rlmatrix_harness.stress.subjects import SUBJECTS, parts, users_env

_RECORDS = (
    *("frames", "texts", "devices", "kept", "held", "left"),
    *("paused", "counts", "results", "parameters", "survivors"),
    *("processes", "streams", "ages", "steps"),
)
# A script has one of TorchRL's envs, or ours with only what its check reads, or all that the
# search had, such as late envs.
STYLES = ("stock", "lean", "full")
_SECONDS_FOR_A_HANG, _SECONDS_FOR_AN_EXIT = 120, 60
_CENSUS_IN_WORKERS = """\
os.register_at_fork(after_in_child=open_census)
if __name__ != "__main__":  # a spawned worker
    open_census()"""
_PLAIN_ENDING = 'if __name__ == "__main__":\n    main()'
_ENDING = """\
if __name__ == "__main__":
    try:
        main()
    except BaseException:
        traceback.print_exc()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)
    os._exit(0)  # Python's own exit can wait for ever for a collector"""


def checks_for(case: Case) -> Checks:
    program = write(case, Form())
    if program.has_fatal_fault and program.model.has_called("kill", "start"):
        return {}  # no frame is due, and no call need wait for the worker that failed
    if case.has_users_env:
        return users_env.checks(program)
    checks = holdings.checks(program)  # first, since they hold even if the frames are broken
    if program.ages:
        checks |= holdings.checks_of_aging(program)
    elif not (program.is_left_open and program.case.replay_buffer):  # which may still be filling
        checks |= SUBJECTS[case.subject].checks(program)  # which count if no fault strikes
    if program.has_fatal_fault and _must_report_its_fault(program):
        checks = {"unreported_fault": {}, **checks}
    return checks


def _must_report_its_fault(program: Program) -> bool:
    """Whether a call waits for the env that failed. One that runs ahead may fail unseen."""
    case, model = program.case, program.model
    waits = model.has_called("iterate", "train") or case.collector != "async"
    return waits and case.subject != "batched" and not model.has_called("cancel")


def _records_of(check: str) -> list[str]:
    return [name for name in library.checks()[check].parameters if name in _RECORDS]


def watched(case: Case, renamed: Mapping[str, str], rounds: int | None = None) -> str:
    """Return the program that the search runs. With `rounds`, it ages for that many."""
    checks = checks_for(case)
    records = {record for check in checks for record in _records_of(check)}
    program = write(
        case,
        Form(
            records,
            has_policy=not case.has_users_env,
            is_watched=True,
            lowers_stack=True,
            rounds=rounds,
        ),
    )
    judging = [
        call("watch.check", check, *_records_of(check), **_literals(expected))
        for check, expected in checks.items()
    ]
    if program.case.fault and program.has_fatal_fault:
        program.definitions.append("strike = watch.noting(strike)")
    if "kill" in case.calls:
        program.definitions.append("kill = watch.noting(kill)")
    running = "watch.run(main, exits=True)" if program.case.ending else "watch.run(main)"
    ending = f'if __name__ == "__main__":\n    {running}'
    return _assembled(program, _body(program, program.lines, judging), ending, renamed)


def digest(case: Case) -> str:
    """Return a name for the case's program, which is the same on every stack."""
    return hashlib.sha256(watched(case, {}).encode()).hexdigest()[:12]


def styles_for(case: Case, symptom: str) -> list[str]:
    """Return the styles in which a script could still show this symptom, from the shortest."""
    if case.has_users_env:
        return ["full"]
    is_a_check = symptom in library.checks()
    reads_frames = is_a_check and {*_records_of(symptom)} & {"frames", "texts", "kept", "results"}
    suits_stock = parts.suits_a_stock_env(settings_of(case.options)) and "ask" not in case.calls
    return [*STYLES] if suits_stock and not reads_frames else [*STYLES[1:]]


def _needs_a_policy(case: Case, symptom: str) -> bool:
    program = write(case, Form())
    of_the_policy = ("policy", "policy_factory", "scheme", "policy_device", "learner_device")
    names_one = {*of_the_policy, "device"} & {*case.options}
    is_updated = program.model.version > 1 or program.case.update_at_each_batch
    is_checked = '"action"' in library.definitions().get(symptom, "")
    return bool(names_one or is_updated or is_checked) or case.subject in ("batched", "evaluator")


def script(
    case: Case, symptom: str, style: str, renamed: Mapping[str, str], rounds: int | None = None
) -> str:
    """Return a program that needs only torch and torchrl, and fails with this symptom.

    One for a stack overflow lowers its stack, unless `rounds` says how long it must age without.
    """
    expected = checks_for(case).get(symptom)
    form = Form(
        records=_records_of(symptom) if expected is not None else (),
        has_own_env=style != "stock",
        has_policy=not case.has_users_env and (style == "full" or _needs_a_policy(case, symptom)),
        has_echo=style == "full" or '"echo"' in library.definitions().get(symptom, ""),
        has_lag=style == "full",
        lowers_stack=is_an_overflow(symptom) and not rounds,
        rounds=rounds,
    )
    program = write(case, form)
    lines, judging = program.lines, []
    if expected is not None:
        judging = [call(symptom, *form.records, **_literals(expected))]
    elif case.subject == "fitness":  # whose checks step the env, and so may crash or hang
        lines = [*lines, *map(call, checks_for(case))]
    if program.has_fatal_fault and symptom.startswith(("hang", "unreported")):
        handling = [
            "except Exception as error:",
            '    print("raised, as it should:", error, flush=True)',
        ]
        handling += [
            "    for worker in multiprocessing.active_children():",
            "        worker.kill()",
        ]
        lines = ["try:", *(f"    {line}" for line in lines), *handling, "    return"]
    if symptom.startswith("hang at exit"):  # where Python no longer handles signals
        lines = [*lines, f"faulthandler.dump_traceback_later({_SECONDS_FOR_AN_EXIT}, exit=True)"]
    elif symptom.startswith("hang"):
        handler = "signal.signal(signal.SIGALRM, signal.default_int_handler)"
        lines = [handler, f"signal.alarm({_SECONDS_FOR_A_HANG})  # shows where it waits", *lines]
    elif symptom.startswith("in a thread"):
        lines = ["threading.excepthook = fail", *lines]
    ending = _ENDING if has_processes(program.case) and not program.case.ending else _PLAIN_ENDING
    title = textwrap.fill(f'"""{symptom.replace("_", " ")}, with {case}."""', WIDTH)
    if "\n" in title:
        title = title.removesuffix('"""') + '\n"""'
    if symptom not in library.definitions():
        title = title.replace(symptom.replace("_", " "), symptom, 1)
    return f"{title}\n\n{_assembled(program, _body(program, lines, judging), ending, renamed)}"


def _literals(expected: Mapping[str, object]) -> dict[str, str]:
    return {name: _shortened(value) for name, value in expected.items()}


def _shortened(value: object) -> str:
    if isinstance(value, list) and len(value) > 4:
        if len(set(value)) == 1:
            return f"[{value[0]}] * {len(value)}"
        if value == [*range(value[0], value[-1] + 1)]:
            return f"range({value[0]}, {value[-1] + 1})"
    return literal(value)


def _body(program: Program, lines: list[str], judging: list[str]) -> list[str]:
    """Return the lines of main(): what it records in, the calls, and the checks."""
    case, records = program.case, [name for name in _RECORDS if name in program.form.records]
    opening = [f"{name} = []" for name in records if name != "survivors"]
    is_default = case.start_method == "spawn" and not program.form.is_watched
    if has_processes(case) and not (
        is_default and case.subject == "env" and case.env == "parallel"
    ):
        opening.insert(0, f'multiprocessing.set_start_method("{case.start_method}", force=True)')
    if case.ending in IN_A_GLOBAL:
        opening.insert(0, f"global {SUBJECTS[case.subject].variable}")
    closing = ["survivors = living_workers()"] if "survivors" in records else []
    return [*opening, *lines, *closing, *judging]


def _assembled(program: Program, body: list[str], ending: str, renamed: Mapping[str, str]) -> str:
    main = "\n".join(["def main():", *(f"    {line}" for line in body)])
    own = [_formatted(source) for source in (*program.definitions, main)]
    if "census" in library.names_in(main):
        own.append(_CENSUS_IN_WORKERS)
    # A name that the program wraps is set there, and must be defined all the same.
    uses = [source.partition(" = ")[2] if "watch.noting" in source else source for source in own]
    sources = [*library.used_by(*uses), *own, ending]
    return "\n\n\n".join([library.imports_for(sources, renamed), *sources]) + "\n"


def _formatted(source: str) -> str:
    return "\n".join(map(_broken, source.splitlines()))


def _broken(line: str) -> str:
    """Return a line that is too long with an item of its last call or list on each line."""
    code, indent = line.strip(), line[: len(line) - len(line.lstrip())]
    if len(line) <= WIDTH or code.endswith(":"):
        return line
    value = getattr(ast.parse(code).body[0], "value", None)
    if isinstance(value, ast.Call):
        items: list[ast.expr | ast.keyword] = [*value.args, *value.keywords]
    elif isinstance(value, ast.List):
        items = [*value.elts]
    else:
        return line
    texts = [code[item.col_offset : item.end_col_offset] for item in items]
    opening = code[: items[0].col_offset]
    if isinstance(value, ast.Call) and len(together := f"{indent}    {', '.join(texts)}") <= WIDTH:
        return "\n".join([indent + opening, together, indent + code[-1]])
    return "\n".join(
        [indent + opening, *(f"{indent}    {text}," for text in texts), indent + code[-1]]
    )
