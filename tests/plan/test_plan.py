import json
import shutil
from pathlib import Path

import pytest

from rlmatrix.lock import uv
from rlmatrix.model.lock import parse_lock
from rlmatrix.plan import catalog
from support.project import ROOT


def plan(cli, *arguments):
    return json.loads(cli("plan", "--json", *arguments).out)


def names(stacks):
    return [f"{s['torch']}+{s['cuda']} {s['torchrl']} {s['python']}" for s in stacks]


@pytest.fixture
def committed(cli):
    return lambda *arguments: plan(cli, "-f", ROOT / "matrix.yaml", *arguments)


def test_the_committed_matrix_has_18_stacks_and_those_of_the_reports(committed):
    made = committed()
    assert names(made["stacks"][18:]) == [
        "2.3.0+cu121 0.4.0 3.10",
        "2.3.0+cu121 0.4.0 3.11",
        "2.5.1+cu121 0.13.3 3.11",
        "2.7.1+cu128 0.13.3 3.11",
        "2.5.1+cu124 0.13.3 3.11",
        "2.7.1+cu126 0.13.3 3.11",
        "2.7.1+cu126 0.14.1 3.11",
        "2.7.1+cu126 0.8.1 3.11",
        "2.7.1+cu126 0.11.1 3.11",
        "2.7.1+cu126 0.12.0 3.11",
        "2.8.0+cu128 0.10.0 3.11",
        "2.16.0+cu132 0.15.0 3.11",
    ]
    assert len(made["skipped"]) == 22
    assert all(f"has no {each['cuda']} build" in each["reason"] for each in made["skipped"])
    assert [row["label"] for row in made["drivers"]] == [
        "535.309.01",
        "simulated",
        "no-ipc",
        "wsl2",
    ]


def test_every_stack_on_pypi_is_locked_with_a_matching_tensordict(committed):
    for stack in committed()["stacks"]:
        if stack["cuda"] == catalog.series("torch", stack["torch"]).pypi:
            assert stack["tensordict"].split(".")[:2] == stack["torchrl"].split(".")[:2]
    for path in (ROOT / "images/locks").glob("*.txt"):
        assert parse_lock(path.read_text()).to_text() == path.read_text()


def test_the_starter_has_the_same_quick_profile(cli, committed):
    cli("init")
    quick = plan(cli, "--profile", "quick")
    assert quick["stacks"] == committed("--profile", "quick")["stacks"]
    assert names(quick["stacks"]) == ["2.7.1+cu126 0.13.3 3.11"]
    assert {(each["scenario"], each["trials"]) for each in quick["cells"]} == {("stress", 1)}


def test_only_takes_alternatives_within_a_key_and_all_keys_together(committed):
    only = [
        "torch=2.4",
        "torch=2.6.0",
        "cuda=pypi",
        "python=3.10",
        "driver=535",
        "scenario=child-cuda",
    ]
    made = committed(*(f"--only={each}" for each in only))
    assert names(made["stacks"]) == ["2.4.1+cu121 0.5.0 3.10", "2.6.0+cu124 0.7.2 3.10"]
    assert [(each["driver"], each["scenario"]) for each in made["cells"]] == [
        ("535.309.01", "child-cuda")
    ] * 2


def test_exclude_matches_in_part_and_include_comes_after(cli):
    Path("matrix.yaml").write_text(
        "axes: {torch: [2.4.1, 2.5.1], python: [3.10, 3.11]}\n"
        "exclude: {torch: 2.4}\ninclude: {torch: 2.4.1, python: 3.11}"
    )
    made = plan(cli)
    assert names(made["skipped"]) == ["2.4.1+cu121 0.5.0 3.10"]
    assert len(made["stacks"]) == 3


def test_what_cannot_exist_is_skipped_with_its_reason(cli):
    Path("matrix.yaml").write_text(
        "include: [{torch: 2.5.1, torchrl: 0.13.3}, {torch: 2.15, python: 3.10},"
        " {torch: 2.3, python: 3.9}, {torch: 2.99}, {torch: 2.16}]"
    )
    made = plan(cli)
    assert names(made["stacks"]) == ["2.99+pypi matching 3.11", "2.16.0+cu132 0.15.0 3.11"]
    for skipped, words in zip(
        made["skipped"], ["force: true", "3.11 to", "3.10 or newer"], strict=True
    ):
        assert words in skipped["reason"]


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setattr("rlmatrix.lock.foundation.python_build", lambda *_, **__: None)


def test_a_catalog_update_does_not_move_a_locked_row(cli, monkeypatch):
    Path("matrix.yaml").write_text("axes: {torch: 2.3}")
    cli("lock")
    newer = catalog.MinorVersion(patches=["0", "1", "2"], pypi="cu121", torchrl="0.4.9")
    monkeypatch.setitem(catalog._catalog()["torch"], "2.3", newer)
    assert names(plan(cli)["stacks"]) == ["2.3.1+cu121 0.4.0 3.11"]
    shutil.rmtree("locks")
    assert names(plan(cli)["stacks"]) == ["2.3.2+cu121 0.4.9 3.11"]


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:900], lambda text: text.replace("\nnumpy", "\n--index-url x\nnumpy")],
)
def test_a_damaged_lock_is_refused(cli, damage):
    Path("matrix.yaml").write_text("axes: {torch: 2.3}")
    cli("lock")
    (lock,) = Path("locks").glob("*.txt")
    lock.write_text(damage(lock.read_text()))
    assert f"{lock.name}:" in cli("plan", status=2).err


def test_uv_gets_pips_index_unless_it_has_its_own(monkeypatch, tmp_path):
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = http://127.0.0.1/a%20b")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    for name in ("PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.delenv(name, raising=False)
    assert uv.environment()["UV_DEFAULT_INDEX"] == "http://127.0.0.1/a%20b"
    monkeypatch.setenv("UV_DEFAULT_INDEX", "own")
    assert uv.environment()["UV_DEFAULT_INDEX"] == "own"


@pytest.mark.parametrize("count", [1, 2, 4, 7, 20])
def test_shards_divide_the_stacks_and_keep_a_torch_together(committed, count):
    shards = [committed(f"--shard={number + 1}/{count}")["stacks"] for number in range(count)]
    assert all(shards)
    assert sorted(name for each in shards for name in names(each)) == sorted(
        names(committed()["stacks"])
    )
    builds = [{(stack["torch"], stack["cuda"]) for stack in each} for each in shards]
    assert count == 20 or sum(map(len, builds)) == len(set().union(*builds))


@pytest.mark.parametrize(
    ("shard", "words"), [("0/2", "not I/N"), ("3/2", "not I/N"), ("1/99", "only 30 stacks")]
)
def test_a_bad_shard_is_refused(cli, shard, words):
    assert words in cli("plan", "-f", ROOT / "matrix.yaml", "--shard", shard, status=2).err


@pytest.mark.parametrize(
    ("host", "words"),
    [
        ("ssh://-oProxyCommand=x", "is not ssh://"),
        ("ssh://me:secret@gpu-2", "keep passwords out"),
        ("ssh://gpu-2:70000", "not a port"),
        ("kubernetes://context", "kubernetes://context/namespace"),
        ("gpu-2", "is not ssh://"),
    ],
)
def test_a_bad_host_is_refused(cli, host, words):
    Path("matrix.yaml").write_text(
        f"axes: {{torch: 2.3.1}}\ndrivers: [{{driver: 550, host: '{host}'}}]"
    )
    complaint = cli("plan", status=2).err
    assert "matrix.yaml:2" in complaint and words in complaint and "secret" not in complaint
