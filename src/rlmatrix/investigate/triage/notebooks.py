"""A saved notebook as text, and IPython's and pytest's tracebacks as Python's own."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel, ValidationError

from rlmatrix.model.errors import BadInput
from rlmatrix.outcome.logs import GAP
from rlmatrix.outcome.tracebacks import HEADER

STARTS_A_NOTEBOOK = re.compile(r'\s*\{\s*"(cells|metadata|nbformat\w*)"\s*:\s*[\[{\d]')
_HEADER = re.compile(r"\s*(\w+) +Traceback \(most recent call last\)$")
_FRAME = re.compile(
    r"\s*(?:File (\S+):\d+,|(\S+\.py|<ipython\S+)) in (?:[\w<>]+\.)*([\w<>]+(?<!<cell))"
)
_PYTEST_FRAME = re.compile(r"^(\S+\.py):(\d+): in (\S+)$")
_LONGEST_TRACEBACK = 600  # lines, past which it must have been cut short


class _Output(BaseModel):
    text: str | list[str] = ""
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = []


class _Cell(BaseModel):
    cell_type: str
    source: str | list[str] = ""
    outputs: list[_Output] = []


class _Notebook(BaseModel):
    cells: list[_Cell]
    metadata: dict[str, Any] = {}


def text_of(saved: str) -> str | None:
    """Return what a notebook's author wrote and what its cells printed, as Markdown.

    Returns None for other JSON, such as a log.
    """
    try:
        notebook = _Notebook.model_validate_json(saved)
    except ValidationError as error:
        if '"cell_type"' not in saved:
            return None
        raise BadInput(f"that notebook is damaged: {error.errors()[0]['msg']}") from None
    parts = []
    language = notebook.metadata.get("language_info")
    if isinstance(language, dict) and language.get("version"):
        parts.append(f"python {language['version']}\n")
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            parts += ["".join(cell.source), ""]
        if cell.outputs:
            parts += ["```", GAP, *map(_printed, cell.outputs), "```"]
    return "\n".join(parts)


def _printed(output: _Output) -> str:
    error = f"{output.ename}: {output.evalue}" if output.ename else ""
    return "".join(output.text) or "\n".join(output.traceback) or error


def as_python_tracebacks(lines: Iterable[str]) -> Iterator[str]:
    """Yield the lines, with IPython's tracebacks and pytest's frames as Python would print them.

    IPython names the exception in its header, and again in the last line. The lines between are
    held back until that comes, and pass unchanged if it never does.
    """
    exception = None
    held: list[str] = []
    for line in lines:
        if header := _HEADER.match(line):
            yield from held
            exception = header[1]
            held = []
        elif not exception:
            yield _PYTEST_FRAME.sub(r'  File "\1", line \2, in \3', line)
        elif re.match(rf"\s*{exception}(:|$)", line):
            yield from _python_traceback(held, line)
            exception = None
            held = []
        elif len(held) < _LONGEST_TRACEBACK:
            held.append(line)
        else:
            yield from held
            yield line
            exception = None
            held = []
    yield from held


def _python_traceback(ipython_lines: list[str], last_line: str) -> Iterator[str]:
    yield HEADER
    yield '  File "<cell>", line 1, in <module>'
    for line in ipython_lines:
        if frame := _FRAME.match(line):
            path = frame[1] or frame[2]
            yield f'  File "{path}", line 1, in {frame[3]}'
    yield last_line.strip()
