"""The top of a report: its table, and what is listed below it."""

import difflib
import re
from dataclasses import replace
from pathlib import Path

import pytest

from rlmatrix.model.bug import Bug, KnownCase
from rlmatrix.model.trial import Finding, Pool, now
from rlmatrix.plan import bugs
from rlmatrix.report import formats, pages, screen, terminal
from rlmatrix.report.document import Table
from rlmatrix.results import store
from rlmatrix.results.cells import cells_of
from rlmatrix.results.folders import cells_in
from rlmatrix.results.pools import merge
from support.made_up import cells, pool, setup, simulated, skipped, trial

CASES = {
    "crash": ("segfault", "SIGSEGV in free", "postproc"),
    "contexts": ("leak", "stray_context", "policy_device=cpu"),
    "more-contexts": ("leak", "stray_context", "env=parallel"),
    "resend": ("child-cuda", "RuntimeError in share", "calls=reload"),
    "raises": ("error", "KeyError in rollout", "transform"),
    "ids": ("wrong-data", "wrong_traj_ids", "split_trajs"),
    "new-api": ("error", "KeyError in evaluate", "subject=evaluator"),
}


@pytest.fixture
def records(known_bugs):
    for name, (outcome, symptom, words) in CASES.items():
        case = KnownCase(words, symptom, "5/5")
        known_bugs.append(Bug(name, f"The title of {name}", outcome, (case,), "A cause", "A way"))


def searched(of, seen=(), hidden=(), lacking=()):
    """A cell of `stress` in which each known bug's case has run."""
    trials = [trial(case={}, program="p")]
    for bug in bugs.known():
        (known,) = bug.cases
        probe = {"case": {}, "probe": known.signature, "program": bugs.program_of(known.case, 2)}
        if bug.id in seen:
            found = Finding(bug.outcome, known.signature, known.symptom, {}, script="print(1)")
            trials.append(trial(bug.outcome, signature=known.signature, findings=(found,), **probe))
        elif bug.id in (*hidden, *lacking):
            obstacle = "unsupported" if bug.id in lacking else "trouble"
            trials.append(trial("not-run", obstacle=obstacle, reason="why", **probe))
        else:
            trials.append(trial(**probe))
    return Pool(replace(of, scenario="stress"), trials, now())


def text(*pools):
    return " ".join(terminal.render(screen.blocks(cells(*pools))).split())


def tables(*pools):
    found = (block for block in screen.blocks(cells(*pools)) if isinstance(block, Table))
    return [[dict(zip(t.headers, map(str, row), strict=True)) for row in t.rows] for t in found]


def rows(*pools):
    return tables(*pools)[0]


def marks(row):
    return [
        row[name] for name in row if name in ("segfault", "OOM", "child CUDA") or "other" in name
    ]


def test_a_cell_names_its_bug_and_other_bugs_are_counted_out_of_those_that_can_run(records):
    old = searched(simulated(), ["contexts", "more-contexts", "ids"], lacking=["new-api"])
    new = searched(simulated(torchrl="0.15.0"), ["crash", "ids", "raises"])
    assert [*map(marks, rows(old, new))] == [
        ["✓", "✗ contexts +1", "✓", "✗ 1 of 2"],
        ["✗ crash", "✓", "✓", "✗ 2 of 3"],
    ]
    assert text(old, new).startswith("5 bugs on 2 stacks · 3 bugs still in torchrl 0.15.0")
    assert [row["bug"] for row in tables(old, new)[1]] == ["crash", "ids", "raises"]


def test_a_bug_whose_case_got_no_answer_leaves_a_question_mark(records):
    assert marks(rows(searched(setup(), hidden=["contexts"]))[0]) == ["✓", "?", "✓", "✓"]


def test_a_search_that_has_not_run_a_columns_known_bugs_gives_it_no_tick(records):
    (row,) = rows(pool(setup(scenario="stress"), 200, case={}))
    assert (row["segfault"], row["OOM"], row["other bugs"]) == ("not run",) * 3


def test_where_no_known_bug_of_a_column_can_run_only_a_whole_search_gives_a_tick(records):
    short = searched(simulated(), lacking=["crash"])
    assert rows(short)[0]["segfault"] == "not run"
    more = [trial(case={"workers": number}, program="p") for number in range(100)]
    assert rows(replace(short, records=[*short.trials, *more]))[0]["segfault"] == "✓"


def test_a_stack_without_a_search_does_not_look_cured_beside_one_with_bugs(records):
    with_bugs = searched(simulated(python="3.11"), ["contexts", "ids"])
    spared = pool(simulated(python="3.10", scenario="cpu-fanout"), 3)
    row = next(row for row in rows(with_bugs, spared) if row["Python"] == "3.10")
    assert (row["OOM"], row["other bugs"]) == ("not run", "not run")


def test_a_long_matrix_has_a_row_for_each_stack_and_no_range():
    shown = rows(*(pool(setup(torchrl=f"0.{n}.0"), 3) for n in range(4, 44)))
    assert [row["torchrl"] for row in shown] == [f"0.{n}.0" for n in range(4, 44)]
    assert [*shown[0]][:4] == ["torch", "CUDA", "torchrl", "Python"]


def test_stacks_share_a_row_if_they_differ_in_python_or_cuda_and_behave_alike():
    alike = [pool(setup(cuda=c, python=p), 3) for c in ("cu121", "cu124") for p in ("3.10", "3.11")]
    assert [(r["CUDA"], r["Python"]) for r in rows(*alike)] == [("cu121, cu124", "3.10, 3.11")]
    assert [(r["CUDA"], r["Python"]) for r in rows(*alike[:3])] == [
        ("cu121", "3.10, 3.11"),
        ("cu124", "3.10"),
    ]
    shown = rows(pool(setup(python="3.10"), 59, 1), pool(setup(), 1, 59))
    assert {row["Python"]: row["OOM"] for row in shown} == {"3.10": "✗ 1/60", "3.11": "✗ 59/60"}


def test_a_scenario_that_always_fails_in_another_way_passes_nothing():
    (row,) = rows(pool(setup(scenario="native-ppo"), 0, 3, "error"))
    assert (row["segfault"], row["other"]) == ("?", "✗ error 3/3")


def test_simulated_not_run_and_few_trials_are_all_visible():
    said = text(pool(simulated(), 3), skipped(simulated(torch="2.4.1")))
    assert said.startswith("No failure on 1 stack · simulated GPU · not run: 1 stack")
    assert "3 trials a scenario, too few" in said and "fault inside the driver" in said
    assert "too few" not in text(pool(setup(), 60)) and "real GPU (A100)" in text(pool(setup(), 1))


def test_a_stack_that_was_spared_a_scenario_does_not_look_healthier():
    shown = rows(pool(setup(), 3), pool(setup(scenario="b"), 0, 3), pool(setup(torchrl="0.5.0"), 3))
    assert [row["OOM"] for row in shown] == ["✗ b 3/3", "not run"]


def test_a_pass_speaks_only_for_what_its_scenario_looks_for():
    assert marks(rows(pool(setup(scenario="cpu-fanout"), 3))[0])[:3] == ["not run", "✓", "not run"]
    assert rows(pool(simulated(scenario="native-ppo"), 3))[0]["segfault"] == "not run"


def test_a_stored_pass_of_cpu_fanout_that_took_contexts_is_no_tick():
    assert rows(pool(setup(scenario="cpu-fanout"), 3, cuda_contexts=2))[0]["OOM"] == "not run"


def test_an_expected_failure_is_neither_a_finding_nor_a_pass():
    expected = pool(setup(scenario="fork", expect="child-cuda"), 0, 1, "child-cuda")
    assert text(expected).startswith("No unexpected failure")
    assert rows(expected)[0]["child CUDA"] == "not run"


def on(driver, **changes):
    return setup(row=driver, driver=driver, driver_version=driver, **changes)


def test_each_real_driver_has_a_page_and_the_first_says_where_they_differ():
    pools = [pool(simulated(torchrl=release), 9) for release in ("0.4.0", "0.5.0")]
    pools += [pool(on("535.1"), 0, 9, "segfault"), pool(on("550.1"), 9)]
    written = pages.render_pages(cells(*pools))
    assert "| segfault | ✗ 9/9 | ✓ | ✓ |" in written["README.md"].partition("drivers differ")[2]
    assert "(drivers/535.1_a100_linux.md)" in written["README.md"]
    assert "✗ 9/9" in written["drivers/535.1_a100_linux.md"]
    assert "No two drivers differ" in text(pools[0], pools[3])


def test_a_simulated_variant_that_fails_everywhere_alike_is_one_line():
    def variant(release, failures):
        of = simulated(torchrl=release, row="no-ipc", driver="no-ipc", settings={"ipc": "refused"})
        return pool(of, 3 - failures, failures, "child-cuda")

    usual = pool(simulated(), 3)
    assert len(tables(usual, variant("0.4.0", 3), variant("0.5.0", 3))) == 1
    assert "child CUDA on each of 2 stacks" in text(usual, variant("0.4.0", 3), variant("0.5.0", 3))
    assert len(tables(usual, variant("0.4.0", 3), variant("0.5.0", 0))) == 2


def test_a_variant_on_which_one_scenario_of_a_stack_survives_has_a_table():
    def on_zeros(release, scenario, outcome):
        of = simulated(torchrl=release, scenario=scenario, settings={"ipc": "zeros"})
        return pool(replace(of, driver="zeros", row="zeros"), 0, 1, outcome)

    old = [on_zeros("0.13.3", name, "child-cuda") for name in ("child-cuda", "child-cuda-policy")]
    new = on_zeros("0.15.0", "child-cuda", "child-cuda")
    survivor = pool(replace(new.setup, scenario="child-cuda-policy"), 1)
    assert len(tables(pool(simulated(), 1), *old, new)) == 1
    assert len(tables(pool(simulated(), 1), *old, new, survivor)) == 2


def test_each_bug_has_a_page_and_a_script_and_every_link_leads_to_one(records):
    written = pages.render_pages(cells(searched(simulated(), ["crash", "ids"])))
    assert written["bugs/crash.py"].endswith("print(1)\n") and "A cause" in written["bugs/ids.md"]
    assert "print(1)" not in written["README.md"] and "bugs/raises.md" not in written
    for name, page in written.items():
        for target in re.findall(r"\]\(([^)]+)\)", page):
            path = (Path("/") / name).parent / target
            assert str(path.resolve()).lstrip("/") in written


def test_in_markdown_a_bug_links_to_the_fold_with_its_script(records):
    page = formats.render_results(
        cells(searched(setup(), ["crash"])), [], "markdown", by_driver=False
    )
    assert "[✗ crash](#bug-crash)" in page
    assert "print(1)" in page.partition('name="bug-crash"')[2].partition("</details>")[0]


def test_the_first_page_of_many_results_is_short(released_results):
    assert len(pages.render_pages(cells_in(released_results))["README.md"]) < 25_000


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_all_shows_every_cell_and_folds_nothing(released_results, cli, form):
    shown = cli("report", "--all", f"--format={form}", released_results).out
    counted = re.findall(r"(?m)^.* 3\.\d+ .*(?:\d+/\d+ \(|not run|in \d+ cases)", shown)
    assert "<details>" not in shown and len(counted) == len(cells_in(released_results))


def test_only_keeps_the_cells_that_match(released_results, cli):
    shown = cli("report", "--only=torchrl=0.15.0", "--only=driver=simulated", released_results).out
    assert " on 1 stack" in shown and "0.13.3" not in shown
    assert "no cell matches" in cli("report", "--only=torchrl=0.1", released_results, status=2).err


def test_a_new_result_changes_only_its_own_lines_of_the_pages(released_results):
    pools = store.load(released_results)
    passed = next(each for each in pools if each.setup.scenario == "native-ppo" and each.setup.gpu)
    before, after = (
        "".join(pages.render_pages(cells_of(merge([*pools, *more]))).values()).splitlines()
        for more in ([], [pool(passed.setup, 200)])
    )
    changed = [line for line in difflib.unified_diff(before, after) if re.match(r"\+[^+]", line)]
    assert len(changed) == 3 and "203/203" in changed[-1]


def test_another_package_has_a_column():
    old, new = (simulated(packages={"numpy": each}) for each in ("1.26.4", "2.2.6"))
    shown = rows(pool(old, 20), pool(new, 0, 20, "segfault"))
    assert {row["numpy"]: row["segfault"] for row in shown} == {"1.26.4": "✓", "2.2.6": "✗ 20/20"}


def test_a_stack_that_could_not_run_a_scenario_gets_no_tick_from_its_twin():
    both = [pool(setup(python=each), 3) for each in ("3.10", "3.11")]
    shown = rows(*both, pool(setup(scenario="b"), 3), skipped(setup(scenario="b", python="3.10")))
    assert {row["Python"]: row["other"] for row in shown} == {"3.10": "not run", "3.11": "✓"}


def test_a_built_in_under_another_name_looks_for_no_more(cli, fake):
    Path("matrix.yaml").write_text("axes: {torch: 2.3.1}\nscenarios: {wide: {use: cpu-fanout}}")
    assert re.search(r"not run +✓ +not run +not run", cli("run").out)


def test_reruns_stay_off_the_screen_unless_they_bring_news():
    usual = pool(setup(), 8, 2)
    again = pool(setup(mode="seed 7"), 0, 1)
    varied = pool(setup(mode="vary fork"), 0, 10, "child-cuda")
    assert text(usual, again, varied) == text(usual)
    assert text(usual, pool(setup(mode="seed 7"), 0, 1, "segfault")).startswith("2 findings")


def test_a_pass_in_another_mode_does_not_answer_for_a_cell_that_did_not_run():
    assert "not run: 1 cell" in text(pool(setup(mode="debug"), 1), skipped(setup()))


def test_many_reasons_for_not_running_are_counted():
    made = cells(*(skipped(setup(torchrl=f"0.{n}.0"), f"no wheel {n}") for n in range(40)))
    assert "35 more reasons" in formats.render_results(made, [], "table", by_driver=False)
    assert "no wheel 39" in formats.render_results(
        made, [], "table", by_driver=False, everything=True
    )
