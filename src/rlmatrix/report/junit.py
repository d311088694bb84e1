"""JUnit XML: a suite for each driver and a case for each cell and each of its tests."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rlmatrix.model.text import printable
from rlmatrix.report import commands, labels
from rlmatrix.results.cells import CellResult, grouped


def render(cells: Sequence[CellResult], unread: Sequence[str] = ()) -> str:
    root = Element("testsuites", name="rlmatrix")
    for site, group in grouped(cells, lambda cell: labels.site(cell.setup)).items():
        suite = SubElement(root, "testsuite", name=printable(site))
        suite.extend([_case(part, cell, site) for cell in group for part in cell.parts.values()])
        _count(suite)
    if unread:
        suite = SubElement(root, "testsuite", name="files that could not be read")
        for each in map(printable, unread):
            case = SubElement(suite, "testcase", classname="results", name=each.partition(": ")[0])
            SubElement(case, "skipped", message=each)
        _count(suite)
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _count(element: Element) -> None:
    for name, path in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
        element.set(name, str(len(element.findall(f".//{path}"))))


def _case(cell: CellResult, whole: CellResult, site: str) -> Element:
    scenario, own = labels.scenario(cell.setup), cell if cell.test else whole
    case = Element(
        "testcase",
        classname=printable(f"{site}: {cell.setup.stack}" + f": {scenario}" * bool(cell.test)),
        name=printable(cell.test or scenario),
        time=f"{sum(trial.seconds or 0 for trial in own.started):.1f}",
    )
    result = printable(labels.result(cell))
    if unexpected := cell.unexpected:
        lines = [line for each in unexpected for line in (each.signature, *each.lines)]
        failure = SubElement(case, "failure", type=unexpected[0].outcome, message=result)
        failure.text = printable(
            "\n".join([*lines, commands.run_again(cell.setup, test=cell.test)])
        )
    elif cell.failures or not cell.trials:
        SubElement(case, "skipped", message=printable(": ".join([result, *cell.reasons])))
    if (notes := labels.notes(own)) or not len(case):
        SubElement(case, "system-out").text = printable("\n".join([result, *notes]))
    return case
