"""The versions, drivers, GPUs and platforms that each line names."""

import re
from collections.abc import Iterator

from rlmatrix.model.stack import CORE_PACKAGES
from rlmatrix.outcome.rules import MILD_LEVEL

Facts = dict[str, list[str]]  # several values of one key are alternatives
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
    """Empty where a paragraph ends. A heading belongs with what follows it."""
    command, asked_at, number, previous = "", 0, 0, ""
    added = {line.split("=")[0][3:] for line in lines if line.startswith(" + ")}
    for line in lines:
        if line.endswith(":") or not (line.strip() or previous.endswith(":")):
            yield {}
        is_replaced = line.startswith(" - ") and line.split("=")[0][3:] in added  # by uv
        if not line.strip() or is_replaced:
            continue
        facts: Facts = {}
        number, previous = number + 1, line
        for key, value in _named(line):
            _add(facts, key, value)
        if _ASKS.search(line) and not facts.keys() & {*CORE_PACKAGES}:
            # A long command is wrapped onto a second line, or a second one follows unanswered.
            command, asked_at = command + line if asked_at == number - 1 else line, number
        elif command and number - asked_at <= 2 and " = " not in line:
            asked = [package or python for package, python in _ASKS.findall(command)]
            answers = re.findall(_VERSION, _SYS_VERSION_NOISE.sub("", line))
            if len(answers) == len(asked):
                for name, version in zip(asked, answers, strict=True):
                    if name in (*CORE_PACKAGES, "sys"):
                        _add(facts, "python" if name == "sys" else name, version)
                command = ""
        elif printed := _OF_A_TEMPLATE.match(line):
            _add(facts, "tensordict" if printed[2] else "torchrl", printed[1])
            if printed[2]:
                _add(facts, "torch", printed[2])
        if facts:
            yield facts


def _add(facts: Facts, key: str, value: str) -> None:
    if key == "python":
        if not value.startswith("3."):
            return
        value = ".".join(value.split(".")[:2])
    if value not in facts.setdefault(key, []):
        facts[key].append(value)


def _named(line: str) -> Iterator[tuple[str, str]]:
    is_warning = MILD_LEVEL.search(line) and not re.search("INFO|DEBUG", line)
    packages = [] if is_warning or _NOT_INSTALLED.search(line) else list(_PACKAGE.finditer(line))
    for found, following in zip(packages, [*packages[1:], None], strict=False):
        name, version = found[1].lower(), found[2]
        yield name, version
        rest = line[found.end() : following.start() if following else None].split(". ")[0]
        for other in _ALTERNATIVE.findall(rest):
            # After 2.5.1, a bare 2.3 is more likely gigabytes.
            is_alike = _WHOLE_VERSION.match(other) or not _WHOLE_VERSION.match(version)
            if is_alike and other.partition(".")[0] == version.partition(".")[0]:
                yield name, other
    yield from (("python", each) for each in _SYS_VERSION.findall(line))
    for pair in _CUDA.findall(line):
        yield "cuda", "cu" + "".join(pair).replace(".", "")
    yield from (("driver", "".join(pair)) for pair in _DRIVER.findall(line))
    for gpu in _GPU.finditer(line):
        is_card = _BEFORE_A_CARD.search(line[: gpu.start(1)]) or line[gpu.end() :].startswith(
            " GPU"
        )
        if not gpu["loose"] or (is_card and not _COUNTS_SOMETHING.match(line, gpu.end())):
            yield "gpu", gpu[0]
    clauses = re.split(r"[.;,] | but | while | whereas ", line)
    affected = " ".join(clause for clause in clauses if not _IS_UNAFFECTED.search(clause))
    if _WSL.search(affected):
        yield "platform", "wsl2"
    elif _LINUX.search(affected):
        yield "platform", "linux"
