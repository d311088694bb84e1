"""One requirement, from what pip users type to one spelling. No installer ever sees an option."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs, unquote

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement

from rlmatrix.matrix import values
from rlmatrix.model import credentials
from rlmatrix.model.text import one_line

FILE = "-r "
_OPTION = re.compile(r"(?:(?P<file>-r|--requirement[= ])|-e|--editable[= ])\s*(?P<rest>\S.*)")
_EXTRAS = r"(?P<extras>\[[\w., -]*\])?"
_NAMED = re.compile(rf"[\w.-]+\s*{_EXTRAS}\s*@\s*(?P<place>(?:[\w+]+:|[./]).*)")
_PLACE = re.compile(rf"(?P<place>.+?){_EXTRAS}")
_EXPECTED = "a requirement, such as gymnasium>=1.0, ./pkg, -r FILE, a wheel or a git+ URL"


@dataclass(frozen=True)
class Direct:
    """A package that is not taken from the index."""

    place: str  # a path from the matrix's folder, or a URL
    extras: str = ""
    subdirectory: str = ""  # of a git repository
    marker: str = ""

    @property
    def is_wheel(self) -> bool:
        return self.place.partition("#")[0].endswith(".whl")

    @property
    def is_remote(self) -> bool:
        return "://" in self.place

    def __str__(self) -> str:
        subdirectory = f"#subdirectory={self.subdirectory}" if self.subdirectory else ""
        marker = f" ; {self.marker}" if self.marker else ""
        return f"{self.place}{subdirectory}{self.extras}{marker}"


def checked(typed: str) -> str:
    """Return a requirement in its one spelling. Raises ValueError for what is not one."""
    text = typed.strip()
    if option := _OPTION.fullmatch(text):
        text = option["rest"].strip("'\"")
    if not text.isprintable() or len(text) > 1000:
        raise ValueError(f"{credentials.masked(typed)[:80]!r} is not {_EXPECTED}")
    if text.startswith("-"):
        cause = "of pip's options, only -e and -r are taken, and the index is in pip's settings"
        option_name = re.split(r"[\s=]", text)[0]  # its value may be an index's address and token
        raise ValueError(f"{one_line(option_name, 80)!r} is not a requirement: {cause}")
    if option and option["file"]:
        return FILE + text
    try:
        return str(direct(text) or Requirement(text))
    except (InvalidRequirement, InvalidMarker):
        raise ValueError(f"{credentials.masked(typed)[:80]!r} is not {_EXPECTED}") from None


def direct(text: str) -> Direct | None:
    """Parse a requirement that is a path or a URL. Return None for a package of the index."""
    requirement, _, marker = text.partition(";")
    requirement = requirement.strip()
    named = _NAMED.fullmatch(requirement)  # as in `name[extra] @ URL`
    match = _PLACE.fullmatch(named["place"] if named else requirement)
    if not match:
        return None
    place = match["place"]
    is_a_path_or_url = "/" in place or place.startswith((".", "~")) or place.endswith(".whl")
    if not named and not is_a_path_or_url:
        return None

    extras = match["extras"] or ""
    if named and named["extras"]:
        extras = named["extras"]
    marker = marker.strip()
    if marker:
        marker = str(Marker(marker))
    place, subdirectory = _check_place(place)
    return Direct(place, extras.replace(" ", ""), subdirectory, marker)


def _check_place(place: str) -> tuple[str, str]:
    """Return a path or a URL in its one spelling, and the subdirectory that a git URL names."""
    subdirectory = ""
    if place.startswith("file:"):
        place = unquote(re.sub(r"^file:(//)?", "", place))
    elif place.startswith(("git+", "git@")):
        url, _, fragment = place.partition("#")
        place = values.git_url(url)
        subdirectory = parse_qs(fragment).get("subdirectory", [""])[0]
        values.inside(subdirectory or ".")
    elif "://" in place:
        values.wheel_url(place)
    if "://" not in place and not place.startswith((".", "/", "~")):
        place = f"./{place}"
    return place, subdirectory
