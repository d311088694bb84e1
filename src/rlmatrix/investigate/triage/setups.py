"""Groups what a text names into the setups that it describes."""

import itertools
import re
from dataclasses import dataclass

from rlmatrix.investigate.triage.mentions import Facts, facts_by_line
from rlmatrix.model.stack import CORE_AXES, CORE_PACKAGES
from rlmatrix.model.versions import is_within

Named = dict[str, str | None]  # a value for each key, or None where the text gives none
KEYS = (*CORE_AXES, "driver", "gpu", "platform")
_MOST_SETUPS = 20


@dataclass(frozen=True)
class Reported:
    """The setups that a text describes, and every driver, GPU and platform that it names."""

    setups: list[Named]
    drivers: list[str]
    gpus: list[str]
    platforms: list[str]

    @property
    def stacks(self) -> list[Named]:
        """The distinct stacks of the setups."""
        return _distinct([{axis: setup[axis] for axis in CORE_AXES} for setup in self.setups])

    def changed_together(self) -> list[dict[str, tuple[str, str]]]:
        """Return the values before and after, wherever several change from a setup to the next."""
        all_changes = []
        for setup, next_setup in itertools.pairwise(self.setups):
            changes = {}
            for key in KEYS:
                before = setup[key]
                after = next_setup[key]
                if before and after and before != after:
                    changes[key] = (before, after)
            if len(changes) > 1:
                all_changes.append(changes)
        return all_changes


def reported_in(lines: list[str]) -> Reported:
    """Read the setups that a tidied text describes."""
    facts = list(facts_by_line(lines))
    groups = _group_by_setup(facts)
    platforms = _values_of("platform", groups)
    with_packages = [group for group in groups if group.keys() & set(CORE_PACKAGES)]
    groups = with_packages or [group for group in groups if group.keys() & set(CORE_AXES)]
    groups = _with_pythons_in_paths(groups, lines, _values_of("python", facts))
    setups = _distinct([setup for group in groups for setup in _alternatives(group)])

    gpu_names = _values_of("gpu", facts)
    gpus = [gpu for gpu in gpu_names if not any(_is_short_for(gpu, other) for other in gpu_names)]
    return Reported(setups[:_MOST_SETUPS], _values_of("driver", facts), gpus, platforms)


def _values_of(key: str, all_facts: list[Facts]) -> list[str]:
    """Return each value of a key once, in the order of first appearance."""
    return list(dict.fromkeys(value for facts in all_facts for value in facts.get(key, ())))


def _distinct(setups: list[Named]) -> list[Named]:
    by_content = {tuple(setup.items()): setup for setup in setups}
    return list(by_content.values())


def _with_pythons_in_paths(
    groups: list[Facts], lines: list[str], named_pythons: list[str]
) -> list[Facts]:
    """Add the versions of Python that only paths show, as in lib/python3.11/site-packages."""
    in_paths = set(re.findall(r"(?:^|/)python(3\.\d+)/", "\n".join(lines), re.MULTILINE))
    if len(in_paths) == 1 and not named_pythons:
        return [{**group, "python": list(in_paths)} for group in groups or [{}]]
    of_other_machines = [{"python": [version]} for version in sorted(in_paths - set(named_pythons))]
    return [*of_other_machines, *groups]


def _group_by_setup(facts: list[Facts]) -> list[Facts]:
    """Merge the facts of successive lines into one group for each setup.

    A contradiction starts another setup, which has that paragraph and inherits nothing else.
    """
    groups: list[Facts] = []
    earlier: Facts = {}  # of this setup's finished paragraphs
    paragraph: Facts = {}
    for line in facts:
        if not line:
            earlier = _merge(earlier, paragraph)
            paragraph = {}
        elif _clashes(paragraph, line):
            groups.append(_merge(earlier, paragraph))
            earlier = {}
            paragraph = {}
        elif _clashes(earlier, line):
            groups.append(earlier)
            earlier = {}
        paragraph = _merge(paragraph, line)
    return [*groups, _merge(earlier, paragraph)]


def _clashes(known: Facts, line: Facts) -> bool:
    return any(_contradicts(known.get(key), line.get(key)) for key in (*CORE_AXES, "driver"))


def _merge(known: Facts, new: Facts) -> Facts:
    """Return the facts of both, where a precise value replaces a loose one."""
    merged = dict(known)
    for key, values in new.items():
        both = list(dict.fromkeys(known.get(key, []) + values))
        if key == "platform":  # WSL2 runs a distribution too
            merged[key] = ["wsl2"] if "wsl2" in both else values
        elif key == "gpu":
            merged[key] = [max(both, key=len)]
        else:
            merged[key] = [
                value for value in both if not any(_refines(other, value) for other in both)
            ]
    return merged


def _is_short_for(gpu: str, other: str) -> bool:
    """Whether one name abbreviates the other.

    A100 is short for NVIDIA A100-SXM4-80GB, and RTX 3090 is not short for RTX 3090 Ti.
    """
    return gpu != other and bool(re.search(rf"\b{re.escape(gpu)}($|-| \d+GB| PCIe| NVL)", other))


def _refines(precise: str, loose: str) -> bool:
    return precise != loose and is_within(precise.replace("+", "."), loose)


def _contradicts(known: list[str] | None, new: list[str] | None) -> bool:
    """Whether both name values, and no value of one agrees with any of the other."""
    if not known or not new:
        return False
    return not any(_agree(one, other) for one, other in itertools.product(known, new))


def _agree(one: str, other: str) -> bool:
    return one == other or _refines(one, other) or _refines(other, one)


def _alternatives(group: Facts) -> list[Named]:
    """Return a setup for each alternative in a group, or its one setup if it has none.

    Nothing says how alternatives on several axes pair, so each leaves those other axes unknown.
    """
    common: Named = {}
    alternatives: list[tuple[str, str]] = []
    for key in KEYS:
        values = group.get(key, [])
        common[key] = values[0] if len(values) == 1 else None
        if len(values) > 1:
            alternatives += [(key, value) for value in values]
    setups = [{**common, key: value} for key, value in alternatives] or [common]
    for setup in setups:
        number, _, variant = (setup["torch"] or "").partition("+")
        if re.fullmatch(r"cu\d+|cpu|rocm[\d.]+", variant):
            setup.update(torch=number, cuda=variant)
    return setups
