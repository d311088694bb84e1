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
_BYTES_IN = {"k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_SECONDS_IN = {"s": 1, "m": 60, "min": 60, "h": 3600}
_VERSION = r"\d{1,4}\.\d{1,4}(\.\d{1,4})?((a|b|rc)\d{1,4})?(\.post\d{1,4})?(\.dev\d{1,8})?"


def _full(pattern: str, text: str, expected: str) -> re.Match[str]:
    """Match all of the text, or raise a ValueError which says what was expected."""
    if match := re.fullmatch(pattern, text, re.ASCII):
        return match
    raise ValueError(f"{text[:80]!r} is not {expected}")


def version(text: str, expected: str = "a version, such as 0.4.0") -> str:
    """Return a version without the `v` or `==` that may be typed before it."""
    return _full(rf"(==|v)?(?P<version>{_VERSION})", text.strip().lower(), expected)["version"]


def torch(text: str) -> str:
    """Return a version or `nightly`, with its CUDA variant after a + if it has one."""
    number, plus, variant = text.partition("+")
    number = number.strip().lower()
    if number != "nightly":
        number = version(number, "a torch version, such as 2.5.1 or nightly")
    return f"{number}+{cuda(variant)}" if plus else number


def cuda(text: str) -> str:
    """Return `pypi`, `cpu` or a variant such as cu121, which may be typed as 12.1."""
    text = text.strip().lower()
    if text in ("pypi", "cpu"):
        return text
    expected = "a CUDA variant, such as cu121, 12.1, pypi or cpu"
    major, minor = _full(r"(?:cu|cuda ?)?(1\d)\.?(\d)(?:\.\d+)?", text, expected).groups()
    return f"cu{major}{minor}"


def _without_password(url: str) -> str:
    if re.match(r"(git\+)?https?://[^/]*@|[\w+]+://[^/@]*:[^/]*@", url):
        raise ValueError("keep passwords out of the URL, which results show; git can store them")
    return url


def git_url(text: str) -> str:
    url = r"git\+(https?|ssh|file)://(\w[\w.@:-]*)?/[\w./~%+-]+(@\w[\w./+-]*)?"
    expected = "a git URL, such as git+https://github.com/pytorch/rl@main"
    return _full(url, _without_password(text), expected)[0]


def repository(text: str) -> str:
    """Return a path or a URL, which may be copied from a browser or be one for `git clone`."""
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
    """Return a path or a glob, and refuse one that could lead out of its folder."""
    leads_out = text.startswith(("/", "~")) or ".." in text.split("/")
    if not text or leads_out or "\0" in text:
        raise ValueError(f"{text[:80]!r} must be a path inside the folder, without .. or a first /")
    if any("**" in part and part != "**" for part in text.split("/")):
        raise ValueError(f"in {text[:80]!r}, ** must stand alone between slashes")
    return text


def words(given: Any) -> Any:
    """Split one string as a shell would, and leave a list as it is."""
    if not isinstance(given, str):
        return given
    unquoted = re.sub(r"""'[^']*'|"(\\.|[^"\\])*"|\\.""", "x", given)
    if operator := re.search(r"(?<!\S)(\|\|?|&&?|\d?>>?|<|2>&1)(?!\S)|;(?!\S)", unquoted):
        raise ValueError(f"no shell runs this, so {operator[0]} would be an argument; use a script")
    return shlex.split(given.replace("\\\n", ""))


def torchrl(text: str) -> str:
    """Return a version, `matching`, a path or a git URL. tensordict takes the same."""
    if text.strip().lower() == "matching":
        return "matching"
    if "://" in text or text.startswith(("git+", "git@")):
        return git_url(text)
    if is_source(text) and text.isprintable():
        return text
    return version(text, "a version such as 0.4.0, `matching`, a path such as ./rl or a git+ URL")


def torchrl_or_any_source(text: str) -> str:
    """Return a value of `torchrl`, or `source`, with which a filter means any path or git URL."""
    return text if text == "source" else torchrl(text)


def package_name(text: str) -> str:
    """Return the canonical name of a package that can be an axis beside the core ones."""
    expected = "a package's name, such as numpy; extras go under a scenario's `requires`"
    name = canonicalize_name(_full(r"[^\W_]([\w.-]{0,62}[^\W_])?", text.strip(), expected)[0])
    if name in (*CORE_AXES, "driver", "scenario", "packages"):
        raise ValueError(f"{name} is a key of its own, and cannot be named as a package")
    return name


def any_package(text: str) -> str:
    """Return the canonical name of a package, which may be one of the core ones."""
    plain = text.strip().lower()
    return plain if plain in CORE_PACKAGES else package_name(text)


def package_version(text: str) -> str:
    """Return a package's version or specifier, without spaces."""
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
    """Return a package's version, and refuse a range."""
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
    """Return a name, which may have the values of its lists, as in mine[OMP_NUM_THREADS=1]."""
    family, bracket, _ = text.partition("[")
    name(family if bracket and text.endswith("]") else text)
    return text


def size(text: Any) -> int:
    """Return the bytes of a size such as 512m."""
    if isinstance(text, int):
        return text
    expected = "a size with a unit, such as 512m or 4g"
    pattern = r"(\d{1,9}(?:\.\d+)?) ?([kmgt])(?:i?b|i)?"
    number, unit = _full(pattern, str(text).strip().lower(), expected).groups()
    return int(float(number) * _BYTES_IN[unit])


def seconds(text: Any) -> float:
    """Return the seconds of a duration such as 90 or 5m."""
    expected = "a duration: seconds, or a number with s, m or h"
    pattern = r"(\d{1,7}(?:\.\d+)?) ?(s|m|min|h)?"
    number, unit = _full(pattern, str(text).strip().lower(), expected).groups()
    return float(number) * _SECONDS_IN[unit or "s"]


def host(text: str) -> str:
    """Return a host's ssh:// or kubernetes:// URL."""
    if text.startswith("kubernetes:"):
        pattern = r"kubernetes://[!-~]{0,250}/[a-z0-9][a-z0-9-]{0,62}"
        return _full(pattern, text, "of the form kubernetes://context/namespace")[0]
    if re.match(r"ssh://[^/@]*:[^/]*@", text):
        raise ValueError("keep passwords out of the URL; rlmatrix logs in with your ssh keys")
    pattern = (
        r"(?P<url>ssh://(\w[\w.@-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:.]+\])(?::(?P<port>\d{1,5}))?)/?"
    )
    match = _full(pattern, text, "ssh://[user@]host[:port] or kubernetes://context/namespace")
    port = match["port"]
    if port and not 0 < int(port) < 2**16:
        raise ValueError(f"{port} is not a port")
    return match["url"]


def variable(text: str) -> str:
    if text.startswith("RLMATRIX_"):
        raise ValueError("variables that start with RLMATRIX_ are reserved")
    return _full(r"[A-Za-z_]\w{0,199}", text, "an environment variable's name")[0]


def variable_or_pattern(text: str) -> str:
    """Return a name for `pass_env`, which may have a * after its first letter, as in WANDB_*."""
    if "=" in text:  # not quoted back, since the value is likely a secret
        raise ValueError("give only the variable's name; its value comes from the host")
    _full(r"[A-Za-z_][\w*]{0,199}", text, "a variable's name, or a pattern such as WANDB_*")
    variable(text.replace("*", "_"))
    return text


def names(given: Any) -> Any:
    """Return a list of names. One string may hold several, as in tox.ini."""
    return given.replace(",", " ").split() if isinstance(given, str) else as_list(given)


def matching(pattern: str, expected: str) -> AfterValidator:
    """Return a validator for text that matches the pattern in full."""
    return AfterValidator(lambda text: _full(pattern, text, expected)[0])


@dataclass(frozen=True)
class _OneOf:
    choices: tuple[str, ...]

    def _check(self, text: str) -> str:
        choice = text.strip().lower()
        if choice not in self.choices:
            raise ValueError(f"unknown value {text[:80]!r}; {nearest(text, self.choices)}")
        return choice

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return AfterValidator(self._check).__get_pydantic_core_schema__(source, handler)

    def __get_pydantic_json_schema__(self, _schema: Any, _handler: Any) -> dict[str, Any]:
        return {"enum": [*self.choices]}


def one_of(*choices: str) -> _OneOf:
    """Return a validator for these choices, which the schema lists too."""
    return _OneOf(choices)


def as_list(value: Any) -> Any:
    """Return a list as it is, a single value in a list, and an empty list for None."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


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
    texts = as_list(given)
    if not texts or not all(isinstance(text, str) for text in texts):
        raise ValueError("expected a value, or a list of at least one")
    for text in texts:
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
