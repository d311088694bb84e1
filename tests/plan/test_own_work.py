"""What `command`, `pytest`, `requires` and `artifacts` come to, and which files travel."""

from pathlib import Path

import pytest

from rlmatrix.matrix.load import load
from rlmatrix.model.errors import BadInput
from rlmatrix.plan.plan import make_plan
from rlmatrix.plan.selection import Selection


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def of(entry, files=(), **selection):
        for name, text in (files if isinstance(files, dict) else dict.fromkeys(files, "")).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        Path("matrix.yaml").write_text(f"axes: {{torch: 2.3.1}}\nscenarios:\n  a: {entry}")
        return make_plan(load(Path("matrix.yaml")), Selection(**selection)).scenarios[0]

    return of


def test_a_script_brings_what_it_imports_and_no_more(scenario):
    files = {
        "sub/job.py": "import os, helper as h, torchrl\nfrom pkg.deep import x\nload('plugin.Env')",
        "sub/helper.py": "from loose import part",
        "sub/private.py": "",
        **dict.fromkeys(["sub/pkg/__init__.py", "sub/pkg/table.csv", "sub/plugin.py"], ""),
        **dict.fromkeys(["sub/loose/part.py", "sub/loose/big.pt", "sub/torchrl/__init__.py"], ""),
    }
    wanted = "job.py helper.py loose/part.py pkg/__init__.py pkg/table.csv plugin.py".split()
    assert [*scenario("{script: sub/job.py}", files).workload.files] == [f"sub/{e}" for e in wanted]
    typed = scenario(
        "{script: sub/job.py}", ["c.yaml"], script=Path("sub/job.py"), arguments=["c.yaml"]
    )
    assert [*typed.workload.files] == [*wanted, "c.yaml"]


def test_an_installed_package_is_not_hidden_by_its_source(scenario):
    made = scenario("{command: python -m pkg.train}", ["pkg/__init__.py", "pkg/train.py"]).workload
    assert len(made.files_not_hiding([])) == 2 and not made.files_not_hiding(["pkg/native.so"])


def test_a_command_is_split_as_a_shell_would(scenario):
    made = scenario("""{command: 'python t.py a="b c" "$HOME" "x | y"'}""", ["t.py"]).workload
    assert made.words == ("python", "t.py", "a=b c", "$HOME", "x | y") and [*made.files] == ["t.py"]


def test_a_test_file_brings_its_folder_and_what_pytest_reads_above_it(scenario):
    there = ["pytest.ini", "tests/conftest.py", "tests/unit/test_a.py", "tests/unit/data.csv"]
    made = scenario("{pytest: 'tests/unit/test_a.py::test_x -k tests'}", [*there, "tests/far.py"])
    assert sorted(made.workload.files) == sorted(there) and made.requires == ("pytest",)
    assert made.workload.words == ("tests/unit/test_a.py::test_x", "-k", "tests")


def test_tests_bring_what_they_import_from_pytests_path(scenario):
    files = {"pyproject.toml": 'pythonpath = [\n  "src",\n]', "t/conftest.py": "import helper"}
    files |= {"t/helper.py": "", "t/unit/test_a.py": "import lib", "src/lib.py": ""}
    assert {*scenario("{pytest: t/unit}", {**files, "src/far.py": ""}).workload.files} == {*files}


def test_a_file_travels_as_an_options_value_too(scenario):
    made = scenario("{command: train --config=a.yaml}", ["a.yaml"]).workload
    assert ([*made.files], made.words[1]) == (["a.yaml"], "--config=a.yaml")


def test_a_pattern_and_a_full_path_name_the_tests_where_they_arrive(scenario, tmp_path):
    made = scenario(
        f"{{pytest: ['t/test_*.py', {tmp_path}/u]}}", ["t/test_a.py", "t/test_b.py", "u/x"]
    )
    assert made.workload.words == ("t/test_a.py", "t/test_b.py", "u")


def test_a_whole_project_travels_without_what_runs_and_tools_write(scenario):
    left = ["results/local/x", "locks/a.txt", "env/pyvenv.cfg", "env/lib/x", ".nox/x", "big.pt"]
    left += ["out/trials/20260101T101010-abc.json", "torchrl/__init__.py"]
    files = {**dict.fromkeys([*left, "test_a.py", "pkg/a.py"], ""), ".gitignore": "*.pt"}
    assert [*scenario("{pytest: -q}", files).workload.files] == [
        ".gitignore",
        "pkg/a.py",
        "test_a.py",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requires_takes_what_pip_takes(scenario, encoding):
    listed = "# tools\r\nGym >= 1 # why\r\n\r\nsix==1 \\\r\n  --hash=sha256:ab\r\n-r more.txt\r\n-e ./p[a]"
    files = {
        "r/dev.txt": listed.encode(encoding),
        "r/more.txt": "-r dev.txt\ntoy; python_version<'3.9'",
    }
    files |= dict.fromkeys(["setup.py", "p/pyproject.toml", "w-1-py3-none-any.whl"], "")
    typed = "[., -e ., -r, r/dev.txt, w-1-py3-none-any.whl, 'x[b] @ git+https://h/x@v1#egg=x']"
    assert scenario(f"{{use: cpu-fanout, requires: {typed}}}", files).requires == (
        *(".", "Gym>=1", "six==1", 'toy; python_version < "3.9"', "./p[a]"),
        *("./w-1-py3-none-any.whl", "git+https://h/x@v1[b]"),
    )


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{pytest: tests/nope.py}", "no such file or folder of tests: tests/nope.py"),
        ("{pytest: 'test_*.py'}", "no such file or folder of tests"),
        ("{pytest: pytest -q}", "without the word"),
        ("{command: python nope.py}", "no such file: nope.py"),
        ("{command: 'python a.py | tee log'}", "no shell runs"),
        ("{command: A=1 python}", "variables go under"),
        ("{command: [python -m a]}", "each word is an item"),
        ("{command: '\"a'}", "quotation"),
        ("{command: a, pytest: b}", "only one of"),
        ("{command: a, repo: nowhere}", "no such folder"),
        ("{command: a, requires: -r nope.txt}", "no such file: nope.txt"),
        ("{command: a, requires: -r bad.txt}", "bad.txt:2: '--index-url' is not a requirement"),
        ("{command: a, requires: 'toy --pre'}", "is not a requirement"),
        ("{command: a, requires: -e --pre}", "is not a requirement"),
        ('{command: a, requires: "toy\\n--pre"}', "is not a requirement"),
        ("{command: a, requires: .}", "no pyproject.toml or setup.py"),
        ("{command: a, requires: ./bad.txt}", "write `-r ./bad.txt`"),
        ("{command: a, requires: 'git+https://h/x@--upload-pack=y'}", "not a git URL"),
        ("{command: a, artifacts: ../out}", "inside the folder"),
        ("{command: a, artifacts: /etc}", "inside the folder"),
    ],
)
def test_bad_input_is_named_with_its_line(scenario, entry, cause):
    with pytest.raises(BadInput, match=r"matrix.yaml:3") as raised:
        scenario(entry, {"bad.txt": "toy\n--index-url=x"})
    assert cause in str(raised.value)
