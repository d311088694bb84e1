"""The parts of a signature, each without what varies between processes, paths and versions."""

import re
from collections.abc import Iterable, Sequence

from rlmatrix.model.evidence import Frame
from rlmatrix.model.text import one_line

_PYTHON_FRAME = re.compile(r'^\s*File "(.+)", line \d+,? in (\S+)', re.MULTILINE)
_THREAD_START = re.compile(r"^ *(?=(?:Current thread|Thread|Stack) .*most recent)", re.MULTILINE)
_INSTALLED = re.compile(r"(?:site|dist)-packages/(\w+)")
_NOT_THE_WORKLOAD = re.compile(
    r"^<|/lib(64)?/python3[\d.]*/|/Lib/|rlmatrix_harness/(simgpu|hooks|passive)/"
)
# A word with digits is a name, as SumSegmentTreeFp32 is, unless it is a count or drawn at random.
_VARIES = re.compile(
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4,12}){4}\b|(?<![^\W_])(?=[a-f]*\d)[0-9a-f]{6,}\b"
    r"|(?<=\btmp)\w{6,}|\b(?=(?:[a-z]*\d+(?!\d)){3}|[a-z]*\d+[a-z]+\d+[a-z])[a-z\d]{8,}\b"
    r"|(?:(?<![\w-])-)?(?<![^\W_])\d(?:[\w.]|(?<=e)[-+])*"
)
_COUNTED = re.compile(r"(?i)\b(worker|rank|env|actor|gpu|cuda|pid|process|thread|node|step)\d+")
WAITING_MODULE = re.compile(
    r"(multiprocessing/\w+|/(queue|threading|selectors|subprocess|futures/_base))\.py$"
)
_ONLY_RUN_OTHERS = ("run", "_bootstrap", "__call__", "_exit_function")
_LONGEST_MESSAGE = 80
_C_RUNTIME = ("libc.so.6", "libpthread.so", "libstdc++.so", "libgcc_s.so")


def compose(what: str, where: str | None) -> str:
    """Return the signature for what failed and where."""
    return one_line(f"{what} <- {where}" if where else what, 200)


def parts_of(signature: str) -> tuple[str, str]:
    """Return what failed and where, as `compose` joined them."""
    what, _, where = signature.partition(" <- ")
    return what, where


def name_call(path: str, function: str) -> str:
    """Return `module.function` for a function in this file."""
    module = path.rpartition("/")[2].removesuffix(".py")
    return f"{module}.{function}"


def innermost(calls: Iterable[tuple[str, str]]) -> str | None:
    """Return the name of the first call that is a package's or the workload's.

    Each call is a file's path and a function, and the innermost comes first.
    """
    for path, function in calls:
        path = path.replace("\\", "/")
        function = function or "<module>"  # as in a SyntaxError
        # A package's modules get renamed between releases; its functions mostly keep their names.
        package = _INSTALLED.search(path)
        if package:
            return f"{package[1]}.{function}"
        if not _NOT_THE_WORKLOAD.search(path):
            return name_call(path, function)
    return None


def place_in_traceback(text: str) -> str | None:
    """Return the `where` of a signature for a traceback."""
    return innermost(reversed(_PYTHON_FRAME.findall(text)))


def thread_in_dump(dump: str, *, crashed: bool) -> str:
    """Return the part of faulthandler's dump for the thread that crashed, or for the main one."""
    threads = _THREAD_START.split(dump)[1:]
    if not crashed:
        return threads[-1] if threads else ""  # the main thread comes last
    for thread in threads:
        if not thread.startswith("Thread"):
            return thread
    return ""  # none is current when the fault is in a thread that Python does not know


def place_in_dump(dump: str | None, *, crashed: bool) -> str | None:
    """Return the `where` of a signature for faulthandler's dump."""
    return innermost(_PYTHON_FRAME.findall(thread_in_dump(dump or "", crashed=crashed)))


def wait_in_dump(dump: str | None) -> str | None:
    """Name the call of the standard library's in which the main thread waits, if it is in one."""
    wait = None
    for path, function in _PYTHON_FRAME.findall(thread_in_dump(dump or "", crashed=False)):
        if not WAITING_MODULE.search(path) or function in _ONLY_RUN_OTHERS:
            break
        wait = name_call(path, function)
    return wait


def library(file_name: str) -> str:
    """Return the name of a native library, without what varies between its builds."""
    if re.match(r"(lib)?python[\d.]*($|so)", file_name):
        return "python"
    # Drops auditwheel's hash, CPython's tag and the version.
    stem = re.sub(r"(-[0-9a-f]{8})*(-[\d.]+)?(\.(cpython|abi3)[\w-]*)?\.so[\d.]*$", "", file_name)
    if stem == file_name:
        return file_name
    return {"libcuda": "libcuda.so.1", "libc": "libc.so.6"}.get(stem, f"{stem}.so")


def native_place(signal: str, frames: Sequence[Frame]) -> str:
    """Return " in" the library that crashed, and "from" its caller where that alone says little."""
    if not frames:
        return ""
    names = [library(frame.library) if frame.library else "unmapped code" for frame in frames]
    callers = [name for name in names if name not in _C_RUNTIME and name != "unmapped code"]
    caller = callers[0] if callers else names[0]
    if caller == names[0] or signal == "SIGABRT":  # every abort ends in libc
        return f" in {caller}"
    return f" in {names[0]} from {caller}"


def message(line: str) -> str:
    """Return an exception's type and first sentence, with numbers and paths left out."""
    kind, colon, rest = line.partition(": ")
    sentence = re.split(r"(?<=\w)\.(?:\s|$)", rest)[0]
    sentence = re.sub(r"(?<![\w/])\.*/[^\s'\",)]+", "PATH", sentence)
    sentence = _COUNTED.sub(r"\1N", _VARIES.sub("N", sentence))
    if len(sentence) > _LONGEST_MESSAGE:  # cut at a word's end, so that names stay whole
        whole_words = sentence[: _LONGEST_MESSAGE + 1].rpartition(" ")[0]
        sentence = whole_words or sentence[:_LONGEST_MESSAGE]
    return kind.rpartition(".")[2] + colon + sentence.rstrip()
