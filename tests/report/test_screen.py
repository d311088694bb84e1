"""The first screen."""

import difflib
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest

from rlmatrix.model.trial import Finding
from rlmatrix.report import formats, screen, terminal
from rlmatrix.report.document import Table
from rlmatrix.results import store
from rlmatrix.results.cells import cells_of
from rlmatrix.results.folders import cells_in
from rlmatrix.results.pools import merge
from support.made_up import cells, excuse, pool, setup, simulated


def text(*pools):
    return terminal.render(screen.blocks(cells(*pools)))


def rows(*pools):
    (table,) = (block for block in screen.blocks(cells(*pools)) if isinstance(block, Table))
    return [dict(zip(table.headers, row, strict=True)) for row in table.rows]


def assert_fits(made):
    in_a_terminal = formats.of_results(made, [], "table", False)
    assert max(map(len, in_a_terminal.splitlines())) <= 100
    for top in (in_a_terminal, formats.published_page(made).partition("<details>")[0]):
        assert len(top.splitlines()) <= 25 and len(top) <= 2500


def test_the_published_matrix_fits(released_results):
    assert_fits(cells_in(released_results))
    said = text(*store.load(released_results))
    lost = any(c.trials and c.trials != c.records for c in cells_in(released_results))
    assert "left out" not in said and ("without a verdict" in said) == lost


def test_the_newest_torchrl_keeps_its_row_where_others_are_left_out():
    old = [
        pool(setup(row=f"5{n}0", driver=f"5{n}0.1", torchrl=f"0.{n}.0"), 0, 3) for n in range(12)
    ]
    newest = pool(setup(row="990", driver="990.1", torchrl="0.15.0"), 0, 3, "hang")
    assert "left out" in text(*old, newest)
    assert "0.15.0" in [row["torchrl"] for row in rows(*old, newest)]


def any_pool(dice):
    def one_of(*values):
        return dice.choice(values)

    driver = one_of("simulated", "535.309.01", "550.90.07", "570.86.15")
    place = (simulated if driver == "simulated" else setup)(
        torch=one_of("2.3.1", "2.4.1", "2.7.1", "2.17.0.dev20260102"),
        cuda=one_of("cu121", "cu126"),
        torchrl=one_of("0.4.0", "0.5.0", "0.9.2", "0.13.3", "0.15.0+g1234567"),
        python=one_of("3.10", "3.11"),
        scenario=one_of("cpu-fanout", "child-cuda", "a-scenario-with-a-rather-long-name"),
        row=driver,
        driver=driver,
    )
    outcome = one_of("segfault", "gpu-oom", "child-cuda", "hang", "error")
    signature = f"{outcome} {one_of('a', 'b', 'long ' * 30)} <- f"
    return pool(place, one_of(0, 3), one_of(0, 1, 3), outcome, signature=signature)


@pytest.mark.parametrize("size", [1, 2, 5, 8, 12, 20, 40, 300])
def test_any_matrix_fits(size):
    dice = random.Random(size)
    for _ in range(5):
        assert_fits(cells(*merge([any_pool(dice) for _ in range(size)])))


def test_alike_stacks_share_a_row_and_an_idle_axis_is_said_once():
    pools = [
        pool(simulated(torchrl=version, python=python), *counts)
        for version, counts in (("0.4.0", (0, 3)), ("0.5.0", (3, 0)), ("0.9.2", (3, 0)))
        for python in ("3.10", "3.11")
    ]
    assert [(row["torchrl"], row["OOM"], "Python" in row) for row in rows(*pools)] == [
        ("0.4.0", "✗ 6/6", False),
        ("0.5.0, 0.9.2", "✓", False),
    ]
    assert "torchrl 0.4.0; gone in 0.5.0" in text(*pools)
    assert "Python 3.10, 3.11: no difference." in text(*pools)


def test_an_axis_that_matters_keeps_its_column():
    shown = rows(pool(setup(python="3.10"), 3), pool(setup(), 0, 3))
    assert {row["Python"]: row["OOM"] for row in shown} == {"3.10": "✓", "3.11": "✗ 3/3"}


def test_many_versions_are_counted_so_that_those_between_are_not_claimed():
    passing = (pool(setup(torchrl=f"0.{n}.0"), 3) for n in range(4, 16, 2))
    shown = rows(*passing, pool(setup(torchrl="0.5.0"), 0, 3), excuse(setup(torchrl="0.7.0")))
    assert [row["torchrl"] for row in shown] == ["0.4.0..0.14.0 (6)", "0.5.0"]


def test_a_row_with_every_version_does_not_claim_the_stacks_of_another():
    passing = (pool(setup(torchrl=f"0.{n}.0"), 3) for n in range(4, 12))
    shown = rows(*passing, pool(setup(torchrl="0.5.0", torch="2.4.1"), 0, 3))
    assert [row["torchrl"] for row in shown] == ["0.5.0", "8 other stacks"]


def test_one_rare_failure_does_not_make_a_release_the_fix():
    said = text(pool(setup(), 9, 1), pool(setup(torchrl="0.5.0"), 10))
    assert "not seen in 0.5.0" in said and "gone" not in said


def test_only_a_versions_own_trials_make_it_the_fix():
    later = pool(setup(torchrl="0.5.0"), 1), pool(setup(torchrl="0.6.0"), 20)
    assert "not seen in 0.5.0" in text(pool(setup(), 0, 3), *later)


def test_no_difference_needs_like_rates_of_the_same_scenario():
    rare, usual = pool(setup(python="3.10"), 59, 1), pool(setup(), 1, 59)
    assert [row["OOM"] for row in rows(rare, usual)] == ["✗ 1/60", "✗ 59/60"]
    for pools in ([rare, usual], [rare, pool(setup(scenario="child-cuda"), 5)]):
        assert "no difference" not in text(*pools)


def test_a_scenario_that_always_fails_in_another_way_passes_nothing():
    (row,) = rows(pool(setup(scenario="native-ppo"), 0, 3, "error"))
    assert (row["segfault"], row["other"]) == ("?", "✗ error")


def test_no_row_names_a_stack_with_the_opposite_result():
    fails = {("0.4.0", "cu121"), ("0.5.0", "cu124")}
    stacks = [(torchrl, cuda) for torchrl in ("0.4.0", "0.5.0") for cuda in ("cu121", "cu124")]
    shown = rows(*(pool(setup(torchrl=a, cuda=b), 3, 3 * ((a, b) in fails)) for a, b in stacks))
    assert {(row["torchrl"], row["CUDA"]) for row in shown if row["OOM"] != "✓"} == fails


def test_a_real_driver_beside_the_published_ones_loses_no_row(released_results):
    pools = [each for each in store.load(released_results) if each.setup.scenario != "stress"]
    real = {"simulated": False, "row": "550", "driver": "550.1", "gpu": "A100"}
    copies = [
        replace(each, setup=replace(each.setup, **real))
        for each in pools
        if each.setup.row == "simulated"
    ]
    said = text(*pools, *copies)
    assert said.count("\n550.1 ") == 3 and "left out" not in said
    assert "no-ipc simulates a host that refuses CUDA IPC" in said


def test_simulated_not_run_and_few_trials_are_all_visible():
    said = text(pool(simulated(), 3), excuse(simulated(torch="2.4.1")))
    assert said.startswith("No failure on 1 stack · simulated GPU, so no word on driver crashes")
    assert "not run: 1 stack" in said and "3 trials a scenario, too few" in said
    assert rows(pool(simulated(), 3))[0]["segfault"] == "-"
    assert "too few" not in text(pool(setup(), 60)) and "real GPU (A100)" in text(pool(setup(), 1))


def test_a_stack_that_was_spared_a_scenario_does_not_look_healthier():
    shown = rows(
        pool(setup(), 3),
        pool(setup(scenario="b"), 0, 3),
        pool(setup(torchrl="0.5.0"), 3),
    )
    assert [row["OOM"] for row in shown] == ["✗ 3/3", "partly run"]


def test_a_pass_speaks_only_for_what_its_scenario_looks_for():
    (row,) = rows(pool(setup(scenario="cpu-fanout"), 3))
    assert (row["segfault"], row["OOM"], row["child CUDA"]) == ("not run", "✓", "not run")


def test_an_expected_failure_is_neither_a_finding_nor_a_pass():
    expected = pool(setup(scenario="fork", expect="child-cuda"), 0, 1, "child-cuda")
    assert text(expected).startswith("No unexpected failure")
    assert rows(expected)[0]["child CUDA"] == "not run"


def test_drivers_share_a_row_only_where_they_behave_alike():
    def on(driver):
        return setup(row=driver, driver=driver, driver_version=driver)

    pools = [pool(on("535.1"), 0, 9, "segfault"), pool(on("550.1"), 9), pool(on("570.1"), 9)]
    assert {row["driver"]: row["segfault"] for row in rows(*pools, pool(simulated(), 9))} == {
        "535.1": "✗ 9/9",
        "550.1, 570.1": "✓",
        "simulated": "-",
    }
    assert "only on 535.1" in text(*pools)


def test_a_finding_of_stress_links_to_its_script():
    finding = Finding("wrong-data", "wrong ids <- reset", "ids", {"reset": True}, script="print(1)")
    made = pool(setup(scenario="stress"), 0, 1, "wrong-data", case={}, findings=(finding,))
    top, _, rest = formats.published_page(cells(made)).partition("<details>")
    (anchor,) = re.findall(r"wrong ids <- reset.*\[script\]\(#(.*)\)", top)
    assert "print(1)" in rest.partition(f'name="{anchor}"')[2].partition("</details>")[0]


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_all_shows_every_cell_and_folds_nothing(released_results, cli, form):
    shown = cli("report", "--all", f"--format={form}", released_results).out
    counted = re.findall(r"(?m)^.* 3\.\d+ .*(?:\d+/\d+ \(|not run|in \d+ cases)", shown)
    assert "<details>" not in shown and len(counted) == len(cells_in(released_results))


def test_a_new_result_changes_only_its_own_lines_of_the_page(released_results):
    pools = store.load(released_results)
    passed = next(each for each in pools if each.setup.scenario == "native-ppo" and each.setup.gpu)
    before, after = (
        formats.published_page(cells_of(merge([*pools, *more]))).splitlines()
        for more in ([], [pool(passed.setup, 200)])
    )
    changed = [line for line in difflib.ndiff(before, after) if line.startswith("+")]
    assert len(changed) == 2 and "trials a scenario" in changed[0] and "203/203" in changed[1]


def test_an_axis_that_brings_a_segfault_keeps_its_column_on_the_simulated_gpu():
    old, new = (simulated(packages={"numpy": each}) for each in ("1.26.4", "2.2.6"))
    pools = pool(old, 20), pool(new, 0, 20, "segfault")
    assert {r["numpy"]: r["segfault"] for r in rows(*pools)} == {"1.26.4": "-", "2.2.6": "✗ 20/20"}
    assert "no difference" not in text(*pools)


def test_a_scenario_that_only_one_python_was_given_does_not_blame_that_python():
    both = [pool(setup(python=each), 0, 3, "hang") for each in ("3.10", "3.11")]
    more = pool(setup(scenario="b"), 0, 3, "error")
    (row,) = rows(*both, more)
    assert "Python" not in row and row["other"] == "✗ 2 findings"
    assert "Not every pairing was run" in " ".join(text(*both, more).split())


def test_a_stack_that_could_not_run_a_scenario_gets_no_tick_from_its_twin():
    both = [pool(setup(python=each), 3) for each in ("3.10", "3.11")]
    (row,) = rows(*both, pool(setup(scenario="b"), 3), excuse(setup(scenario="b", python="3.10")))
    assert row["other"] == "partly run"


def test_a_built_in_under_another_name_looks_for_no_more(cli, fake):
    Path("matrix.yaml").write_text("axes: {torch: 2.3.1}\nscenarios: {wide: {use: cpu-fanout}}")
    assert re.search(r"- +✓ +not run +✓", cli("run").out)


def test_reruns_stay_off_the_screen_unless_they_bring_news():
    usual = pool(setup(), 8, 2)
    again = pool(setup(mode="seed 7"), 0, 1)
    varied = pool(setup(mode="vary fork"), 0, 10, "child-cuda")
    assert text(usual, again, varied) == text(usual)
    assert text(usual, pool(setup(mode="seed 7"), 0, 1, "segfault")).startswith("2 findings")


def test_a_pass_in_another_mode_does_not_answer_for_a_cell_that_did_not_run():
    assert "not run: 1 cell" in text(pool(setup(mode="debug"), 1), excuse(setup()))


def test_a_version_between_two_that_fail_is_neither_before_nor_after():
    failing = (pool(setup(torchrl=each), 0, 20) for each in ("0.4.0", "0.6.0"))
    assert "; not in 0.5.0" in text(*failing, pool(setup(torchrl="0.5.0"), 20))


def test_many_reasons_for_not_running_fit_too():
    made = cells(*(excuse(setup(torchrl=f"0.{n}.0"), f"no wheel {n}") for n in range(40)))
    assert_fits(made)
    assert "no wheel 39" in formats.of_results(made, [], "table", False, everything=True)
