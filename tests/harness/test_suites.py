"""Real pytest under the real supervisor."""

import re
from pathlib import Path

import pytest

from rlmatrix.model.request import Request, Suite
from rlmatrix.outcome.classify import classify
from rlmatrix.plan import workloads
from support.supervised import evidence_for

ROUGH = (Path(__file__).parent / "suites/rough.py").read_text()
PASSING = "def test_a(): pass\n"


@pytest.fixture
def verdict_of(tmp_path):
    def run(sources, *words, timeout=60, only=None, **options):
        for name, text in sources.items():
            (tmp_path / name).write_text(text)
        arguments = workloads.Tests(words=words or (".",)).arguments
        files = {name: tmp_path / name for name in sources}
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return classify(
            evidence_for(Request(arguments, files, env, suite=Suite(timeout, only), **options))
        )

    return run


@pytest.mark.parametrize("trace", [True, False], ids=["traced", "untraced"])
def test_each_test_gets_its_own_verdict(verdict_of, trace):
    verdict = verdict_of({"test_rough.py": ROUGH}, timeout=10, trace=trace)
    assert len(verdict.tests) == ROUGH.count("def test_")
    wanted = {name: re.search(r"__(\w+)", name)[1].replace("_", "-") for name in verdict.tests}
    assert verdict.tests == wanted
    by_test = {each.signature.partition("::")[2]: each for each in (verdict, *verdict.later)}
    assert "in test_wait__hang" in "".join(by_test["test_wait__hang"].lines)
    assert ("libc.so.6" in "".join(by_test["test_crash__segfault"].lines)) == trace
    (note,) = verdict.notes
    assert "1 test" in note and "graphs" in note


def test_a_file_that_cannot_be_imported_costs_only_its_own_tests(verdict_of):
    sources = {
        "test_1.py": "import nowhere",
        "test_2.py": "import ctypes; ctypes.string_at(0)",
        "test_3.py": "import pytest; pytest.importorskip('nowhere')",
        "test_4.py": PASSING,
    }
    verdict = verdict_of(sources, *sources)
    outcomes = [verdict.tests[name] for name in sorted(verdict.tests)]
    assert outcomes == ["error", "segfault", "skipped", "pass"]
    assert verdict.later[0].signature.startswith("ModuleNotFoundError: No module named 'nowhere'")


def test_a_crash_at_the_exit_is_the_suites_and_no_tests(verdict_of):
    verdict = verdict_of({"test_1.py": f"import atexit, os; atexit.register(os.abort)\n{PASSING}"})
    assert verdict.signature.startswith("SIGABRT") and [*verdict.tests.values()] == ["pass"]


def test_a_conftest_that_raises_or_fails_the_session_is_an_error(verdict_of):
    sources = {"test_1.py": PASSING, "conftest.py": "import nowhere"}
    assert verdict_of(sources).signature.endswith("'nowhere' <- conftest.py")
    sources["conftest.py"] = "def pytest_sessionfinish(session): session.exitstatus = 1"
    assert verdict_of(sources).signature == "pytest exit status 1 with no test failed"


def test_tests_that_pytest_never_reached_do_not_pass(verdict_of):
    verdict = verdict_of({"test_1.py": f"def test_0(): assert 0\n{PASSING}"}, "-x")
    assert [*verdict.tests.values()] == ["error", "not-run"]


def test_one_test_runs_alone_and_xdist_runs_none_beside_it(verdict_of):
    only = "test_rough.py::test_plain__pass"
    verdict = verdict_of({"test_rough.py": ROUGH}, "-p", "xdist", "-n2", ".", only=only)
    assert (verdict.outcome, verdict.tests) == ("pass", {only: "pass"})


@pytest.mark.parametrize(
    ("source", "words", "cause"),
    [
        (PASSING, ["-k", "nothing"], "found no test"),
        (PASSING, ["--no-such-flag"], "unrecognized arguments: --no-such-flag"),
        (PASSING, ["test_1.py::test_b"], "not found"),
        (f"import pytest\n@pytest.mark.skip\n{PASSING}", [], "skipped every test"),
    ],
)
def test_a_suite_that_runs_no_test_is_no_pass(verdict_of, source, words, cause):
    verdict = verdict_of({"test_1.py": source}, *words)
    assert verdict.outcome == "not-run" and cause in verdict.reason


def test_a_fixture_that_needs_a_gpu_fails_none_of_its_tests(verdict_of):
    source = """
import pytest
from rlmatrix_harness import events
@pytest.fixture(scope="module")
def graph():
    events.emit("not_run", reason="needs a GPU: graphs")
    raise RuntimeError("CUDA error: operation not supported")
def test_first(graph): pass
def test_second(graph): pass
def test_wrong(): assert False
"""
    assert [*verdict_of({"test_a.py": source}).tests.values()] == ["not-run", "not-run", "error"]
