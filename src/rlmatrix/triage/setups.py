"""Groups what a text names into the setups that it describes."""

import itertools
import re
from dataclasses import dataclass

from rlmatrix.stack import AXES, is_within
from rlmatrix.triage.mentions import Facts, facts_by_line

Named = dict[str, str | None]
KEYS = (*AXES, "driver", "gpu", "platform")
_PACKAGES = ("torch", "torchrl", "tensordict")
_MOST = 20


@dataclass(frozen=True)
class Reported:
    setups: list[Named]
    drivers: list[str]
    gpus: list[str]
    platforms: list[str]

    @property
    def stacks(self) -> list[Named]:
        stacks = (tuple((axis, each[axis]) for axis in AXES) for each in self.setups)
        return [dict(each) for each in dict.fromkeys(stacks)]

    def changed_together(self) -> list[dict[str, tuple[str, str]]]:
        """Wherever one setup differs from the next in more than one way."""
        found = []
        for one, other in itertools.pairwise(self.setups):
            pairs = {
                key: (a, b) for key in KEYS if (a := one[key]) and (b := other[key]) and a != b
            }
            found += [pairs] if len(pairs) > 1 else []
        return found


def reported_in(lines: list[str]) -> Reported:
    facts = list(facts_by_line(lines))
    groups = _grouped(facts)
    with_packages = [group for group in groups if group.keys() & {*_PACKAGES}]
    groups = with_packages or [group for group in groups if group.keys() & {*AXES}]
    in_paths = set(re.findall(r"/python(3\.\d+)/", "\n".join(lines)))
    if len(in_paths) == 1 and not any("python" in each for each in facts):
        groups = [{**group, "python": [*in_paths]} for group in groups or [{}]]
    setups = [setup for group in groups for setup in _alternatives(group)]

    def every(key: str) -> list[str]:
        return list(dict.fromkeys(value for each in facts for value in each.get(key, ())))

    gpus = [one for one in every("gpu") if not any(one in g and one != g for g in every("gpu"))]
    platforms = dict.fromkeys(
        value for group in _grouped(facts) for value in group.get("platform", ())
    )
    distinct = [dict(each) for each in dict.fromkeys(tuple(setup.items()) for setup in setups)]
    return Reported(distinct[:_MOST], every("driver"), gpus, [*platforms])


def _grouped(facts: list[Facts]) -> list[Facts]:
    """A line that contradicts the setup so far starts another, which inherits nothing."""
    groups: list[Facts] = [{}]
    for line in facts:
        if any(_contradicts(groups[-1].get(key), line.get(key)) for key in (*AXES, "driver")):
            groups.append({})
        for key, values in line.items():
            known = groups[-1].get(key, [])
            if key == "platform":  # WSL2 runs a distribution too
                groups[-1][key] = ["wsl2"] if "wsl2" in known + values else values
            elif key == "gpu":
                groups[-1][key] = [max(known + values, key=len)]
            else:
                merged = dict.fromkeys(known + values)
                groups[-1][key] = [v for v in merged if not any(_refines(o, v) for o in merged)]
    return groups


def _refines(precise: str, loose: str) -> bool:
    return precise != loose and is_within(precise.replace("+", "."), loose)


def _contradicts(known: list[str] | None, new: list[str] | None) -> bool:
    pairs = list(itertools.product(known or (), new or ()))
    return bool(pairs) and not any(a == b or _refines(a, b) or _refines(b, a) for a, b in pairs)


def _alternatives(group: Facts) -> list[Named]:
    """Alternatives on one axis are each a setup. Nothing says how those on several axes pair."""
    varied = [key for key in KEYS if len(group.get(key, ())) > 1]
    fixed: Named = {
        key: None if key in varied else next(iter(group.get(key, ())), None) for key in KEYS
    }
    setups = [{**fixed, key: value} for key in varied for value in group[key]] or [fixed]
    for setup in setups:
        number, _, variant = (setup["torch"] or "").partition("+")
        if re.fullmatch(r"cu\d+|cpu|rocm[\d.]+", variant):
            setup.update(torch=number, cuda=variant)
    return setups
