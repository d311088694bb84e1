"""JUnit XML: a suite for each driver and a case for each cell and each of its tests."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rlmatrix.model.text import printable
from rlmatrix.report import commands, labels
from rlmatrix.results.cells import CellResult, grouped

_COUNTED_TAGS = {"tests": "testcase", "failures": "failure", "skipped": "skipped"}  # by attribute


def render(cells: Sequence[CellResult], unread: Sequence[str] = ()) -> str:
    """Return the XML. Files that could not be read are skipped cases in a suite of their own."""
    root = Element("testsuites", name="rlmatrix")
    for driver, group in grouped(cells, lambda cell: labels.driver_and_engine(cell.setup)).items():
        suite = SubElement(root, "testsuite", name=printable(driver))
        for cell in group:
            for part in cell.parts.values():
                suite.append(_test_case(part, cell, driver))
        _set_counts(suite)
    if unread:
        suite = SubElement(root, "testsuite", name="files that could not be read")
        for message in map(printable, unread):
            path = message.partition(": ")[0]
            case = SubElement(suite, "testcase", classname="results", name=path)
            SubElement(case, "skipped", message=message)
        _set_counts(suite)
    _set_counts(root)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _set_counts(element: Element) -> None:
    for attribute, tag in _COUNTED_TAGS.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))


def _test_case(part: CellResult, cell: CellResult, driver: str) -> Element:
    """Return the element for one of a cell's `parts`.

    The part that is no test has the time and the notes of the whole cell.
    """
    scenario = labels.scenario(part.setup)
    class_name = f"{driver}: {part.setup.stack}"
    if part.test:
        class_name += f": {scenario}"
    measured = part if part.test else cell
    seconds = sum(trial.seconds or 0 for trial in measured.started)
    case = Element(
        "testcase",
        classname=printable(class_name),
        name=printable(part.test or scenario),
        time=f"{seconds:.1f}",
    )

    result = printable(labels.result(part))
    if part.unexpected:
        failure = SubElement(case, "failure", type=part.unexpected[0].outcome, message=result)
        failure.text = printable(_failure_text(part))
    elif part.failures or not part.trials:
        SubElement(case, "skipped", message=printable(": ".join([result, *part.reasons])))

    notes = labels.notes(measured)
    has_passed = len(case) == 0
    if notes or has_passed:
        SubElement(case, "system-out").text = printable("\n".join([result, *notes]))
    return case


def _failure_text(part: CellResult) -> str:
    lines = []
    for failure in part.unexpected:
        lines += [failure.signature, *failure.lines]
    lines.append(commands.rerun_command(part.setup, test=part.test))
    return "\n".join(lines)
