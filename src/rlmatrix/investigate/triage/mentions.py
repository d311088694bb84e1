"""The versions, drivers, GPUs and platforms that each line names."""

import itertools
import re
from collections.abc import Iterator

from rlmatrix.model.stack import CORE_PACKAGES
from rlmatrix.outcome.rules import MILD_LEVEL

Facts = dict[str, list[str]]  # several values of one key are alternatives
_Fact = tuple[str, str]  # a key and a value

_VERSION = r"\d{1,4}\.\d{1,3}(?:\.\d{1,3})?(?:(?:a|b|rc)\d+)?(?:\.?(?:dev|post)\d+)?(?:\+[\w.]*\w)?"
_PACKAGE = re.compile(
    r"(?<![\w./-])(?<!to build )(?:py(?=torch\b))?(torchrl|tensordict|torch|python)"
    r"(?:[_-]nightly)?(?:\.__version__|[ _-]?version)?"
    r"[\s*`'\"|]*(?:(?:==|[:=@-]|\bis\b)[\s*`'\"|]*)?\(?v?"
    rf"({_VERSION})(?![\w/]|\.\w|\+)",
    re.IGNORECASE,
)
_ALTERNATIVE = re.compile(
    rf"(?:\b(?:and|or|on|with|to|vs\.?)|[,/])\s*`?v?({_VERSION})(?![\w/]|\.\d)"
)
_WHOLE_VERSION = re.compile(r"\d+\.\d+[.+]")
_CUDA = re.compile(
    r"(?:to build PyTorch|torch\.version\.cuda|pytorch-cuda|nvidia-cuda-runtime(?:-cu\d+)?)"
    r"[\s:='\"-]+(1\d\.\d)|py3\.\d+_cuda(1\d\.\d)"
)
_DRIVER = re.compile(
    r"(?:(?:driver|KMD)s?(?:[ _]version)?|Kernel Module(?: for \w+)?)[\s*`:|=-]*(?:is |[rv])?"
    r"([3-9]\d\d(?:\.\d{1,3}){0,2})(?!\.?\d| ?[MG]i?B)|\b([3-9]\d\d(?:\.\d{1,3}){0,2}) drivers?\b",
    re.IGNORECASE,
)
_GPU = re.compile(
    r"(?:\b|(?<=\dx))(?i:(?:NVIDIA|Tesla|Quadro|GeForce) )*"
    r"((?i:[RG]TX[ -]?(?:PRO )?A?\d{3,4}|[1-5]0[5-9]0(?= ?Ti\b))"
    r"(?i: ?Ti| SUPER| Laptop GPU| Ada(?: Generation)?)*"
    r"|(?i:[ABHV]|GH|GB)[128]00(?:-[\w-]+| \d+GB(?: PCIe| HBM3)?| PCIe| NVL)?|H20|TITAN \w+"
    r"|L40S?|A10G|A[456]000|P100[\w-]*|K80|(?P<loose>A1[06]|A[34]0|L4|T4|[1-5]0[5-9]0))(?=s?\b)"
)
# What shows that 3090 or T4 is a card.
_BEFORE_A_CARD = re.compile(
    r"(?i)(\b(an?|my|our|two|four|single|nvidia|tesla|colab)|gpus?\W*|\d ?x) ?$"
)
_COUNTS_SOMETHING = re.compile(r"[.,]?\d| ?(steps?|frames?|[MG]i?B|x ?\d\d|ms|sec|samples?|dim)")
_WSL = re.compile(r"(?<!not )(?<!no )\bWSL ?2?\b|microsoft-standard", re.IGNORECASE)
_LINUX = re.compile(
    r"(?i:\b(Ubuntu|Debian|CentOS|Fedora|RHEL|Red Hat)\b)(?! \d+\.\d+\.\d+-|/)"
    r"|(?<![\w/.-])[Ll]inux(?![\w/]|[.-][a-z])"
)
# What a package asks for, or what pip took away, is not what is installed.
_NOT_INSTALLED = re.compile(
    r"\b(requires?|[Uu]ninstall\w*|existing installation|is incompatible|Collecting|Downloading"
    r"|already satisfied|Using cached)\b|^\s*File \""
)
_ASKS = re.compile(r"\b(\w+)\.__version__|(sys)\.version\b")
_SYS_VERSION_NOISE = re.compile(r"\((main|default|tags)[^)]*\)|\[(GCC|Clang|MSC)[^]]*\]|\|[^|]*\|")
_SYS_VERSION = re.compile(r"(?<![\w.])(3\.\d+\.\d+) (?:\||\((?:main|default))")
# TorchRL's issue template prints its version, NumPy's, Python's and the platform. tensordict's
# prints its own in the first place, and torch's at the end.
_OF_A_TEMPLATE = re.compile(
    rf"\W*({_VERSION}) {_VERSION} 3\.\d+\.\d+ [(|](?:.* (?:linux|darwin|win32) ({_VERSION}))?"
)
_IS_UNAFFECTED = re.compile(
    r"(?i)\b(fine|works?|ok(ay)?|unaffected|no (problem|issue|error|crash)s?)\b"
    r"|(\bnot|n't|\bnever) (happen|occur|affect|see|reproduc)"
)


def facts_by_line(lines: list[str]) -> Iterator[Facts]:
    """Yield the facts of each line that has any, and empty ones where a paragraph ends.

    A heading, which ends with a colon, belongs with what follows it.
    """
    added_by_uv = {_package_in_uv_line(line) for line in lines if line.startswith(" + ")}
    printed_versions = _PrintedVersions()
    follows_a_heading = False
    for line in lines:
        is_blank = not line.strip()
        is_heading = line.endswith(":")
        if is_heading or (is_blank and not follows_a_heading):
            yield {}
        is_replaced = line.startswith(" - ") and _package_in_uv_line(line) in added_by_uv
        if is_blank or is_replaced:
            continue
        follows_a_heading = is_heading

        facts: Facts = {}
        for key, value in _named_in(line):
            _add(facts, key, value)
        names_a_package = any(package in facts for package in CORE_PACKAGES)
        for key, value in printed_versions.read(line, names_a_package=names_a_package):
            _add(facts, key, value)
        if facts:
            yield facts


def _package_in_uv_line(line: str) -> str:
    """Return the name in a line such as ` + torch==2.5.1`."""
    return line.split("=")[0][3:]


def _add(facts: Facts, key: str, value: str) -> None:
    """Add a value unless it is there. Of Python, only a minor version of Python 3 counts."""
    if key == "python":
        if not value.startswith("3."):
            return
        value = ".".join(value.split(".")[:2])
    values = facts.setdefault(key, [])
    if value not in values:
        values.append(value)


class _PrintedVersions:
    """Reads bare versions, as `print(torch.__version__)` or an issue template's code prints them.

    It is given each line that is not blank, in order, and remembers the last such command.
    """

    def __init__(self) -> None:
        self._command = ""
        self._lines_since_command = 0

    def read(self, line: str, *, names_a_package: bool) -> list[_Fact]:
        """Return the versions that this line prints, each with what it is the version of."""
        self._lines_since_command += 1
        if _ASKS.search(line) and not names_a_package:
            # A long command is wrapped onto a second line, or a second one follows unanswered.
            is_continuation = self._lines_since_command == 1
            self._command = self._command + line if is_continuation else line
            self._lines_since_command = 0
            return []
        may_be_its_output = self._lines_since_command <= 2 and " = " not in line
        if self._command and may_be_its_output:
            return self._read_output(line)
        return _printed_by_a_template(line)

    def _read_output(self, line: str) -> list[_Fact]:
        modules = [package or sys for package, sys in _ASKS.findall(self._command)]
        versions = re.findall(_VERSION, _SYS_VERSION_NOISE.sub("", line))
        if len(versions) != len(modules):
            return []
        self._command = ""
        facts = []
        for module, version in zip(modules, versions, strict=True):
            if module == "sys":
                facts.append(("python", version))
            elif module in CORE_PACKAGES:
                facts.append((module, version))
        return facts


def _printed_by_a_template(line: str) -> list[_Fact]:
    match = _OF_A_TEMPLATE.match(line)
    if not match:
        return []
    first, torch = match.groups()
    if torch:
        return [("tensordict", first), ("torch", torch)]
    return [("torchrl", first)]


def _named_in(line: str) -> Iterator[_Fact]:
    """Yield what a line names by itself."""
    yield from _packages_in(line)
    for version in _SYS_VERSION.findall(line):
        yield "python", version
    # These two patterns have a group for each form, and all but one of those are empty.
    for groups in _CUDA.findall(line):
        yield "cuda", "cu" + "".join(groups).replace(".", "")
    for groups in _DRIVER.findall(line):
        yield "driver", "".join(groups)
    for gpu in _gpus_in(line):
        yield "gpu", gpu
    if platform := _platform_in(line):
        yield "platform", platform


def _packages_in(line: str) -> Iterator[_Fact]:
    """Yield each installed package with its version, and with the alternatives listed after it."""
    is_warning = MILD_LEVEL.search(line) and not re.search("INFO|DEBUG", line)
    if is_warning or _NOT_INSTALLED.search(line):
        return
    matches = list(_PACKAGE.finditer(line))
    for match, next_match in itertools.zip_longest(matches, matches[1:]):
        name = match[1].lower()
        version = match[2]
        yield name, version
        end = next_match.start() if next_match else len(line)
        rest_of_sentence = line[match.end() : end].split(". ")[0]
        for other in _ALTERNATIVE.findall(rest_of_sentence):
            # After 2.5.1, a bare 2.3 is more likely gigabytes.
            is_as_precise = _WHOLE_VERSION.match(other) or not _WHOLE_VERSION.match(version)
            has_same_major = other.partition(".")[0] == version.partition(".")[0]
            if is_as_precise and has_same_major:
                yield name, other


def _gpus_in(line: str) -> Iterator[str]:
    """Yield the GPUs that a line names. A name such as 3090 needs a sign that it is a card."""
    for gpu in _GPU.finditer(line):
        before = line[: gpu.start(1)]
        after = line[gpu.end() :]
        is_card = _BEFORE_A_CARD.search(before) or after.startswith(" GPU")
        if not gpu["loose"] or (is_card and not _COUNTS_SOMETHING.match(after)):
            yield gpu[0]


def _platform_in(line: str) -> str | None:
    """Return the platform that a line names, unless it says that all is well there."""
    clauses = re.split(r"[.;,] | but | while | whereas ", line)
    affected = " ".join(clause for clause in clauses if not _IS_UNAFFECTED.search(clause))
    if _WSL.search(affected):
        return "wsl2"
    if _LINUX.search(affected):
        return "linux"
    return None
