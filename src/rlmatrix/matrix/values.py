"""Each kind of value in matrix.yaml, from the ways people type it to one spelling.

Values end up in file names, image tags and uv's input, so each is matched in full.
"""

import re
import shlex
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from rlmatrix.model.errors import nearest
from rlmatrix.model.stack import CORE_AXES, CORE_PACKAGES
from rlmatrix.model.versions import is_source, specifier

T = TypeVar("T")
_VERSION = r"\d{1,4}\.\d{1,4}(\.\d{1,4})?((a|b|rc)\d{1,4})?(\.post\d{1,4})?(\.dev\d{1,8})?"


def _full(pattern: str, text: str, expected: str) -> re.Match[str]:
    if found := re.fullmatch(pattern, text, re.ASCII):
        return found
    raise ValueError(f"{text[:80]!r} is not {expected}")


def version(text: str, expected: str = "a version, such as 0.4.0") -> str:
    return _full(rf"(==|v)?(?P<version>{_VERSION})", text.strip().lower(), expected)["version"]


def torch(text: str) -> str:
    number, plus, variant = text.partition("+")
    if (number := number.strip().lower()) != "nightly":
        number = version(number, "a torch version, such as 2.5.1 or nightly")
    return number + (f"+{cuda(variant)}" if plus else "")


def cuda(text: str) -> str:
    text = text.strip().lower()
    if text in ("pypi", "cpu"):
        return text
    expected = "a CUDA variant, such as cu121, 12.1, pypi or cpu"
    found = _full(r"(?:cu|cuda ?)?(1\d)\.?(\d)(?:\.\d+)?", text, expected)
    return f"cu{found[1]}{found[2]}"


def _without_password(url: str) -> str:
    if re.match(r"(git\+)?https?://[^/]*@|[\w+]+://[^/@]*:[^/]*@", url):
        raise ValueError("keep passwords out of the URL, which results show; git can store them")
    return url


def git_url(text: str) -> str:
    url = r"git\+(https?|ssh|file)://(\w[\w.@:-]*)?/[\w./~%+-]+(@\w[\w./+-]*)?"
    expected = "a git URL, such as git+https://github.com/pytorch/rl@main"
    return _full(url, _without_password(text), expected)[0]


def repository(text: str) -> str:
    """A path, or a URL as it is copied from a browser or for `git clone`."""
    url = re.sub(r"^(\w+@[\w.-]+):", r"ssh://\1/", text.strip()).removeprefix("git+")
    if "://" not in url:
        return _full(r"[^\0\n]{1,4096}", text, "a path")[0]
    if re.search(r"://[^/]*/.*@", url):
        raise ValueError(f"{text[:80]!r} names a ref, and only a repository is wanted")
    return git_url(f"git+{url.rstrip('/')}").removeprefix("git+")


def wheel_url(text: str) -> str:
    url = r"https?://[\w.:-]+/([\w.~%+-]+/)*\w[\w.%+-]*\.whl(#sha256=[0-9a-f]{64})?"
    return _full(url, _without_password(text), "the URL of a wheel, or a git+ URL")[0]


def inside(text: str) -> str:
    if not text or text.startswith(("/", "~")) or ".." in text.split("/") or "\0" in text:
        raise ValueError(f"{text[:80]!r} must be a path inside the folder, without .. or a first /")
    if any("**" in part and part != "**" for part in text.split("/")):
        raise ValueError(f"in {text[:80]!r}, ** must stand alone between slashes")
    return text


def words(given: Any) -> Any:
    """One string is split as a shell would split it."""
    if not isinstance(given, str):
        return given
    unquoted = re.sub(r"""'[^']*'|"(\\.|[^"\\])*"|\\.""", "x", given)
    if found := re.search(r"(?<!\S)(\|\|?|&&?|\d?>>?|<|2>&1)(?!\S)|;(?!\S)", unquoted):
        raise ValueError(f"no shell runs this, so {found[0]} would be an argument; use a script")
    return shlex.split(given.replace("\\\n", ""))


def torchrl(text: str) -> str:
    if text.strip().lower() == "matching":
        return "matching"
    if "://" in text or text.startswith(("git+", "git@")):
        return git_url(text)
    if is_source(text) and text.isprintable():
        return text
    return version(text, "a version such as 0.4.0, `matching`, a path such as ./rl or a git+ URL")


def torchrl_or_any_source(text: str) -> str:
    return text if text == "source" else torchrl(text)


def package_name(text: str) -> str:
    expected = "a package's name, such as numpy; extras go under a scenario's `requires`"
    name = canonicalize_name(_full(r"[^\W_]([\w.-]{0,62}[^\W_])?", text.strip(), expected)[0])
    if name in (*CORE_AXES, "driver", "scenario", "packages"):
        raise ValueError(f"{name} is a key of its own, and cannot be named as a package")
    return name


def any_package(text: str) -> str:
    return plain if (plain := text.strip().lower()) in CORE_PACKAGES else package_name(text)


def package_version(text: str) -> str:
    expected = "a version or a specifier, such as 2.2.6 or '<2'"
    typed = "".join(text.lower().split()).removeprefix("v")
    typed = re.sub(r"^==(?=\d+\.\d+\.\d+$)", "", typed)  # with fewer parts, == says more
    try:
        _full(r"(?!.*===)[\d<>=!~][\w.*+,<>=!~]{0,99}", typed, expected)
        SpecifierSet(specifier(typed))
    except InvalidSpecifier:
        raise ValueError(f"{text[:80]!r} is not {expected}") from None
    return typed


def package_release(text: str) -> str:
    typed = package_version(text).removeprefix("==")
    return _full(r"\d[\w.+!]*", typed, "a version, such as 1.26.4")[0]


def python(text: str) -> str:
    pattern = r"(?:python ?|py|v)?(?P<version>3\.\d{1,2}(\.\d{1,3})?)"
    return _full(pattern, text.strip().lower(), "a Python version, such as 3.11")["version"]


def driver(text: str) -> str:
    expected = "a driver version (550.90.07), a branch (550) or `simulated`"
    pattern = r"[rv]?(?P<driver>\d{3,4}(\.\d{1,4}){0,2}|simulated)"
    return _full(pattern, text.strip().lower(), expected)["driver"]


def name(text: str) -> str:
    expected = "a name: up to 64 letters, digits, `.`, `_` and `-`, starting with a letter or digit"
    return _full(r"[A-Za-z0-9][\w.-]{0,63}", text, expected)[0]


def scenario_name(text: str) -> str:
    """With the values of its lists, as in mine[OMP_NUM_THREADS=1], or without them."""
    family, bracket, _ = text.partition("[")
    name(family if bracket and text.endswith("]") else text)
    return text


def size(text: Any) -> int:
    if isinstance(text, int):
        return text
    expected = "a size with a unit, such as 512m or 4g"
    found = _full(r"(\d{1,9}(?:\.\d+)?) ?([kmgt])(?:i?b|i)?", str(text).strip().lower(), expected)
    return int(float(found[1]) * 1024 ** ("kmgt".index(found[2]) + 1))


def seconds(text: Any) -> float:
    expected = "a duration: seconds, or a number with s, m or h"
    found = _full(r"(\d{1,7}(?:\.\d+)?) ?(s|m|min|h)?", str(text).strip().lower(), expected)
    return float(found[1]) * {"m": 60, "min": 60, "h": 3600}.get(found[2], 1)


def host(text: str) -> str:
    if text.startswith("kubernetes:"):
        pattern = r"kubernetes://[!-~]{0,250}/[a-z0-9][a-z0-9-]{0,62}"
        return _full(pattern, text, "of the form kubernetes://context/namespace")[0]
    if re.match(r"ssh://[^/@]*:[^/]*@", text):
        raise ValueError("keep passwords out of the URL; rlmatrix logs in with your ssh keys")
    pattern = r"(ssh://(\w[\w.@-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?)/?"
    found = _full(pattern, text, "ssh://[user@]host[:port] or kubernetes://context/namespace")
    if not 0 < int(found[4] or 22) < 2**16:
        raise ValueError(f"{found[4]} is not a port")
    return found[1]


def variable(text: str) -> str:
    if text.startswith("RLMATRIX_"):
        raise ValueError("variables that start with RLMATRIX_ are reserved")
    return _full(r"[A-Za-z_]\w{0,199}", text, "an environment variable's name")[0]


def variable_or_pattern(text: str) -> str:
    """A name for `pass_env`, which may have a * after its first letter, as in WANDB_*."""
    if "=" in text:  # not quoted back, since the value is likely a secret
        raise ValueError("give only the variable's name; its value comes from the host")
    _full(r"[A-Za-z_][\w*]{0,199}", text, "a variable's name, or a pattern such as WANDB_*")
    variable(text.replace("*", "_"))
    return text


def names(given: Any) -> Any:
    """One string may hold several names, as in tox.ini."""
    return given.replace(",", " ").split() if isinstance(given, str) else as_list(given)


def matching(pattern: str, expected: str) -> AfterValidator:
    return AfterValidator(lambda text: _full(pattern, text, expected)[0])


@dataclass(frozen=True)
class _OneOf:
    choices: tuple[str, ...]

    def _check(self, text: str) -> str:
        if (choice := text.strip().lower()) not in self.choices:
            raise ValueError(f"unknown value {text[:80]!r}; {nearest(text, self.choices)}")
        return choice

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return AfterValidator(self._check).__get_pydantic_core_schema__(source, handler)

    def __get_pydantic_json_schema__(self, _schema: Any, _handler: Any) -> dict[str, Any]:
        return {"enum": [*self.choices]}


def one_of(*choices: str) -> _OneOf:
    return _OneOf(choices)


def as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [] if value is None else [value]


Many = Annotated[list[T], BeforeValidator(as_list)]
Torch = Annotated[str, AfterValidator(torch)]
Cuda = Annotated[str, AfterValidator(cuda)]
Torchrl = Annotated[str, AfterValidator(torchrl)]
TorchrlFilter = Annotated[str, AfterValidator(torchrl_or_any_source)]
PackageName = Annotated[str, AfterValidator(package_name)]
PackageVersions = Annotated[
    Many[Annotated[str, AfterValidator(package_version)]], Field(min_length=1)
]
ScenarioName = Annotated[str, AfterValidator(scenario_name)]
Python = Annotated[str, AfterValidator(python)]
Driver = Annotated[str, AfterValidator(driver)]
Host = Annotated[str, AfterValidator(host)]
Name = Annotated[str, AfterValidator(name)]
Size = Annotated[int, BeforeValidator(size), Field(ge=2**20), WithJsonSchema({"type": "string"})]
Seconds = Annotated[
    float, BeforeValidator(seconds), Field(gt=0), WithJsonSchema({"type": ["number", "string"]})
]
Trials = Annotated[int, Field(ge=1, le=100_000)]
Variable = Annotated[str, AfterValidator(variable)]
PassedVariables = Annotated[
    list[Annotated[str, AfterValidator(variable_or_pattern)]], BeforeValidator(names)
]
Text = Annotated[str, matching(r"[^\0]{0,4096}", "text of at most 4096 characters")]
Words = Annotated[list[Text], BeforeValidator(words), Field(min_length=1)]
Inside = Annotated[Text, AfterValidator(inside)]


def _text_or_texts(given: Any) -> Any:
    if given == [] or not all(isinstance(each, str) for each in as_list(given) or [None]):
        raise ValueError("expected a value, or a list of at least one")
    for text in as_list(given):
        _full(r"[^\0]{0,4096}", text, "text of at most 4096 characters")
    return given


TextOrTexts = Annotated[str | list[str], BeforeValidator(_text_or_texts)]
Url = Annotated[str, matching(r"https?://[!-~]+", "an http or https URL")]
Repository = Annotated[
    str,
    matching(
        r"[\w.-]{1,200}(:\d{1,5})?(/[a-z0-9][a-z0-9._-]{0,99})+",
        "a repository without a tag, such as registry.example.com/team/rlmatrix",
    ),
]
