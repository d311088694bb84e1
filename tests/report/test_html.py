"""The HTML report, in headless Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from rlmatrix.report import html
from rlmatrix.report.html.details import survival
from rlmatrix.results.folders import cells_in
from support.made_up import HOSTILE, cells, hostile_cells, pool, setup, trial
from support.project import STAND_IN


@pytest.fixture(scope="module")
def browser(skip_without, tmp_path_factory):
    program = next(
        filter(None, map(shutil.which, ("chromium", "google-chrome", "chromium-browser"))), None
    )
    skip_without(None if program else "no Chromium on the PATH")
    with sync_playwright() as playwright:
        env = {**os.environ, "XDG_CONFIG_HOME": str(tmp_path_factory.mktemp("chromium"))}
        yield playwright.chromium.launch(executable_path=program, env=env)


@pytest.fixture
def show(browser, tmp_path):
    page, trouble = browser.new_page(), []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith("file:") or trouble.append(request.url)
    )

    def load(text, with_cells=True):
        (tmp_path / "report.html").write_text(text)
        page.goto((tmp_path / "report.html").as_uri())
        if with_cells:
            page.get_by_text("Every cell, with its evidence").click()
        return page

    yield load
    page.close()
    assert not trouble


def wide_matrix():
    return cells(
        *(
            pool(
                setup(torch=torch, scenario=f"scenario-{n}"), 3, failures=(torch, n) == ("2.3.1", 2)
            )
            for torch in ("2.3.1", "2.4.1")
            for n in range(8)
        )
    )


def test_the_heat_map_filters_by_words_and_by_outcome(show):
    page = show(html.render(wide_matrix(), []))
    visible = page.locator("td > button:visible")
    expect(visible).to_have_count(16)
    page.get_by_label("Filter").fill("2.4.1")
    expect(visible).to_have_count(8)
    page.get_by_label("Outcome").select_option("gpu-oom")
    expect(page.get_by_text("No cell matches")).to_be_visible()
    page.get_by_label("Filter").fill("")
    expect(visible).to_have_text(["OOM 1/4 (1.2-76%)"])


def test_nothing_but_the_grid_scrolls_sideways_on_a_phone(show):
    page = show(html.render(wide_matrix(), []))
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_page_opens_with_the_table_and_the_bugs_against_the_stacks(released_results, show):
    page = show(html.render(cells_in(released_results), []), with_cells=False)
    top = page.locator("body > :not(details, dialog, script)").all_inner_texts()
    assert "simulated GPU" in top[1]
    expect(page.locator("#bugs tr", has_text="split-shares-ids")).to_contain_text("✗")
    clipped = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).length"
    assert page.locator(".scroll:visible").evaluate_all(clipped) == 0
    expect(page.locator("td > button:visible, pre:visible")).to_have_count(0)
    page.locator("#bugs").get_by_role("link", name="split-shares-ids").click()
    expect(page.locator("#bug-split-shares-ids")).to_contain_text("Way round")


def test_the_page_follows_a_dark_theme(show):
    page = show(html.render(wide_matrix(), []))
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 23)")


def test_hostile_text_stays_text(show):
    page = show(html.render(hostile_cells(HOSTILE), []))
    page.locator("td > button", has_text="OOM").click()
    expect(page.locator("dialog h3")).to_contain_text("<script>alert(1)</script>")
    assert (page.locator("script").count(), page.locator("img, [onfocus]").count()) == (1, 0)


@pytest.mark.stack
def test_a_cell_opens_its_real_evidence_with_stacks_and_plots(show, project):
    script = "import ctypes, time\nfrom rlmatrix_harness import events\nevents.step(40)\ntime.sleep(1)\nprint('last words')\nctypes.string_at(0)"
    project.write("crash.py", script)
    project.write("matrix.yaml", STAND_IN)
    project.run("run", "crash.py", "--engine=venv", "--gpu=simulated", "--trials=1")
    page = show(project.run("report", "--format=html").stdout)
    page.locator("td > button", has_text="segfault 1/1").click()
    dialog = page.locator("dialog")
    for name in ("Survival by step", "Memory over time"):
        expect(dialog.get_by_role("img", name=name)).to_be_visible()
    dialog.get_by_text("(main): SIGSEGV").click()
    expect(dialog.locator("details[open]")).to_contain_text("_PyEval_EvalFrameDefault")
    expect(dialog).to_contain_text("last words")


def test_survival_counts_a_pass_only_up_to_its_last_step():
    made = pool(setup())
    made.records += [
        trial("segfault", step=10),
        trial(step=20),
        trial("segfault", step=30),
        trial(step=40),
    ]
    assert survival(cells(made)[0]).lines["no failure yet"][-1] == (40, 100 * 3 / 4 * 1 / 2)
