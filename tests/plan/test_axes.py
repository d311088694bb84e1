"""Packages, `cpu`, `nightly` and lists in a scenario, before anything is locked."""

import json
from pathlib import Path

import pytest

from rlmatrix.model.versions import will_satisfy
from rlmatrix.plan import filters

NUMPY = "axes: {torch: [2.3.1, 2.7.1], packages: {NumPy: ['< 2', v2.2.6]}}\nscenarios: cpu-fanout\n"


@pytest.fixture
def plan(cli):
    def of(matrix, *arguments):
        Path("matrix.yaml").write_text(matrix)
        return json.loads(cli("plan", "--json", *arguments).out)

    return of


def numpys(stacks):
    return [f"{each['torch']} {each.get('packages', {}).get('numpy')}" for each in stacks]


@pytest.mark.parametrize(
    ("more", "only", "expected"),
    [
        ("", [], ["2.3.1 <2", "2.3.1 2.2.6", "2.7.1 <2", "2.7.1 2.2.6"]),
        ("", ["numpy=1.26"], ["2.3.1 <2", "2.7.1 <2"]),
        ("", ["numpy=>=2,<3", "torch=2.7"], ["2.7.1 2.2.6"]),
        ("", ["numpy=1.26,2", "torch=2.7"], ["2.7.1 <2", "2.7.1 2.2.6"]),
        ("exclude: {torch: 2.3, numpy: 2}", ["torch=2.3"], ["2.3.1 <2"]),
        ("exclude: {packages: {numpy: '<2'}}", [], ["2.3.1 2.2.6", "2.7.1 2.2.6"]),
        (
            "exclude: {numpy: 1.26}",
            ["torch=2.3"],
            ["2.3.1 <2", "2.3.1 2.2.6"],
        ),  # until it is locked
        ("include: {torch: 2.4.1}", ["torch=2.4"], ["2.4.1 None"]),
        ("include: {torch: 2.4.1}", ["numpy=2.2"], ["2.3.1 2.2.6", "2.7.1 2.2.6"]),
    ],
)
def test_a_package_is_an_axis_like_the_others(plan, more, only, expected):
    assert numpys(plan(NUMPY + more, *(f"--only={each}" for each in only))["stacks"]) == expected


@pytest.mark.parametrize(
    ("typed", "wanted", "answer"),
    [
        ("==1.26.4", "1.26", True),
        ("==1.26.4", "1.2", False),
        ("1.26", "<2", True),
        ("1.26", "1.26.4", None),
        ("<2", "1.26", None),
        ("<2", "2", False),
        (">=2", "2", None),
        (">=1.26.2,<1.26.9", "1.26", True),
        ("~=1.26", ">=2", False),
    ],
)
def test_what_a_loose_version_already_tells(typed, wanted, answer):
    assert will_satisfy(typed, wanted) is answer


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        (
            NUMPY + "exclude: {nmupy: 2}",
            ":3: exclude.nmupy: unknown key 'nmupy'; did you mean 'numpy'",
        ),
        (NUMPY + "exclude: {packages: {scipy: 1}}", "unknown key 'scipy'"),
        ("axes: {torch: 2.3, packages: {numpy: newest}}", "not a version or a specifier"),
        ("axes: {torch: 2.3, packages: {numpy: '<2; rm'}}", "not a version or a specifier"),
        ("axes: {torch: 2.3, packages: {numpy: [>=2]}}", "in quotes"),
        ("axes: {torch: 2.3, packages: {numpy: []}}", "at least one"),
        ("axes: {torch: 2.3, packages: {'--index-url': 1}}", "not a package's name"),
        ("axes: {torch: 2.3, packages: {torchrl: 0.4}}", "a key of its own"),
        ("axes: {torch: 2.3, packages: {a_b: 1, A.b: 2}}", "names the same package"),
        ("axes: {torch: 2.3, numpy: 1.26}", "goes under `packages`"),
        ("axes: {torch: 2.3}\nscenarios: {cpu-fanout: {env: {A: []}}}", "a list of at least one"),
        ("axes: {torch: 2.3}\nscenarios: {cpu-fanout: {env: {A: [[1]]}}}", "expected a value"),
        (
            "axes: {torch: 2.3}\nscenarios: {cpu-fanout: {with: {workers: []}}}",
            "with.workers: needs at least one",
        ),
        ("axes: {torch: 2.3}\nscenarios: {cpu-fanout: {with: {workers: [1, 0]}}}", "greater than"),
        (
            "axes: {torch: 2.3}\ndefaults: {env: {"
            + "".join(f"A{n}: [1, 2], " for n in range(60))
            + "}}",
            "the limit is 100,000",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_input(cli, matrix, words):
    Path("matrix.yaml").write_text(matrix)
    assert words in cli("plan", status=2).err


def test_cpu_and_nightly_exist_for_any_torchrl(plan):
    matrix = "axes: {torch: [2.3.1, Nightly, 2.7.1+cpu], cuda: [cpu, pypi]}\ninclude: {torch: nightly, cuda: cu128, torchrl: 0.15.0}"
    assert [(each["torch"], each["cuda"]) for each in plan(matrix)["stacks"]] == [
        *[("2.3.1", "cpu"), ("2.3.1", "cu121"), ("nightly", "cpu"), ("nightly", "cu132")],
        *[("2.7.1", "cpu"), ("nightly", "cu128")],
    ]
    assert len(plan(matrix, "--only=torch=nightly", "--only=cuda=cpu")["stacks"]) == 1


LISTS = """axes: {torch: 2.3.1}
scenarios:
  child-cuda: {with: {start_method: [spawn, fork], workers: 1}, env: {A: [1, 2, 1]}}
  worker-death:
profiles: {p: {scenarios: ['child-cuda[start_method=fork,A=1]']}}
"""
FOUR = [f"child-cuda[start_method={method},A={a}]" for method in ("spawn", "fork") for a in (1, 2)]


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ([], [*FOUR, "worker-death"]),
        (["--only=scenario=child-cuda"], FOUR),
        ([f"--only=scenario={FOUR[1]},worker-death"], [FOUR[1], "worker-death"]),
        (["--profile=p"], [FOUR[2]]),
    ],
)
def test_lists_make_a_scenario_of_each_combination(plan, arguments, names):
    assert [each["scenario"] for each in plan(LISTS, *arguments)["cells"]] == names


def test_a_value_that_the_list_lacks_is_refused_with_those_that_it_has(cli):
    Path("matrix.yaml").write_text(LISTS)
    assert FOUR[0] in cli("plan", "--only=scenario=child-cuda[A=3]", status=2).err


def test_the_work_of_excludes_does_not_grow_with_their_number(plan, monkeypatch):
    """Counted, not timed. The benchmark has the seconds."""
    calls, names_on = [], filters._names_on
    monkeypatch.setattr(filters, "_names_on", lambda *given: calls.append(1) or names_on(*given))

    def work(count):
        versions = [f"1.{n}.0" for n in range(20)]
        excludes = [
            {"torchrl": f"1.{n % 20}", "tensordict": f"{1 + n // 20}.{n % 20}"}
            for n in range(count)
        ]
        axes = {"torch": "2.7.1", "torchrl": versions, "tensordict": versions}
        calls.clear()
        made = plan(json.dumps({"axes": axes, "exclude": excludes, "scenarios": "cpu-fanout"}))
        assert [(e["torchrl"], e["tensordict"]) for e in made["skipped"]] == [
            (e, e) for e in versions[:count]
        ]
        return len(calls)

    assert work(1) == work(500) > 0
