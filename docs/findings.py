"""Writes the tables of findings.md from the records in bugs/. Run it as `./nox -s findings`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from rlmatrix.model.bug import Bug
from rlmatrix.model.versions import natural_key
from rlmatrix.plan import bugs
from rlmatrix.report.bugs import links_of

PAGE = Path(__file__).with_suffix(".md")
_START = "<!-- `./nox -s findings` writes from here -->"
_END = "<!-- to here -->"
Columns = dict[str, Callable[[Bug], str | None]]  # by header, what gives a bug's text


def with_new_tables(page: str) -> str:
    """Return the page with what lies between its two marks written anew."""
    before, _, rest = page.partition(_START)
    _, _, after = rest.partition(_END)
    return "\n\n".join([before + _START, *_sections(), _END + after])


def _sections() -> list[str]:
    known = sorted(bugs.known(), key=lambda bug: bug.severity)
    with_a_column = [bug for bug in known if bug.column != "other"]
    unfixed = [bug for bug in known if bug.column == "other" and not bug.fixed_in]
    fixed = [bug for bug in known if bug.column == "other" and bug.fixed_in]
    fixed.sort(key=lambda bug: natural_key(bug.fixed_in or ""), reverse=True)

    usual: Columns = {"what goes wrong": _what_goes_wrong, "way round": lambda bug: bug.way_round}
    fixed_in: Columns = {"fixed in": lambda bug: bug.fixed_in}
    column: Columns = {"column": lambda bug: bug.column}
    follows: Columns = {"follows": lambda bug: bug.follows}
    return [
        "## Segfaults, OOM and child CUDA",
        _table(with_a_column, column | usual | fixed_in | follows),
        "## Wrong data, without any error",
        _table([bug for bug in unfixed if bug.outcome == "wrong-data"], usual),
        "## Exceptions and hangs",
        _table([bug for bug in unfixed if bug.outcome != "wrong-data"], usual),
        "## Other bugs that an upgrade avoids",
        _table(fixed, usual | fixed_in),
    ]


def _what_goes_wrong(bug: Bug) -> str:
    text = f"{bug.title}. {bug.cost}" if bug.cost else bug.title
    links = ", ".join(f"[{link.text}]({link.target})" for link in links_of(bug))
    return f"{text} ({links})" if links else text


def _table(listed: Sequence[Bug], columns: Columns) -> str:
    headers = ["bug", *columns]
    rows = [headers, ["---"] * len(headers)]
    for bug in listed:
        cells = [text_of(bug) or "" for text_of in columns.values()]
        rows.append([f"[{bug.id}](../bugs/{bug.id}.yaml)", *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    PAGE.write_text(with_new_tables(PAGE.read_text()))
