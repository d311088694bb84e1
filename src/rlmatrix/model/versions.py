"""Versions as people type them: whole, in part, or as a specifier."""

import functools
import re

from packaging.specifiers import SpecifierSet


def is_source(version: str) -> bool:
    """Return whether a path or a URL is given in the place of a version."""
    return "/" in version or version.startswith((".", "~"))


def is_built_from_source(version: str) -> bool:
    """Return whether a version has a commit, as 0.13.3+g1a2b3c4 does."""
    return "+g" in version


@functools.cache
def minor(version: str) -> str:
    """Return a version's first two parts, such as 2.4 of 2.4.1."""
    return ".".join(version.split(".")[:2])


def is_within(version: str | None, wanted: str) -> bool:
    """Return whether a version is the wanted one, or begins with all its parts.

    2.4.1 is within 2.4, and 550.90.07 within 550; 3.10 is not within 3.1.
    """
    return version is not None and (version == wanted or version.startswith(f"{wanted}."))


def prefixes(version: str) -> list[str]:
    """Return everything that a version is within, such as 2, 2.4 and 2.4.1."""
    parts = version.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def natural_key(text: str) -> list[tuple[int, str]]:
    """Return a key that sorts numbers by their value, so that 2.10 comes after 2.9."""
    return [(int(digits or -1), rest) for digits, rest in re.findall(r"(\d+)|(\D+)", text)]


def specifier(typed: str) -> str:
    """Return pip's specifier for a version as typed. `1.26` stands for any of its patches."""
    if not typed[0].isdigit():
        return typed
    if re.fullmatch(r"\d+(\.\d+)?", typed):
        return f"=={typed}.*"
    return f"=={typed}"


def will_satisfy(typed: str, wanted: str) -> bool | None:
    """Return whether a version that satisfies `typed` satisfies `wanted`.

    Return None if only a lock can tell.
    """
    allowed = SpecifierSet(specifier(typed), prereleases=True)
    required = SpecifierSet(specifier(wanted), prereleases=True)
    # Either can change its answer only at a version that one of them names.
    named = [clause.version.removesuffix(".*") for clause in (*allowed, *required)]
    just_above = [f"{version}.9999" for version in named if re.fullmatch(r"[\d.]+", version)]
    samples = allowed.filter([*named, *just_above, "0", "99999999"])
    answers = {required.contains(version) for version in samples}
    if len(answers) > 1:
        return None
    return True in answers
