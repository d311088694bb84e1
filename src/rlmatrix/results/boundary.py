"""The one boundary that setups, trials and evidence pass on their way to a file or a report.

Everything is masked here as it is stored, and again as it is read, since the first release stored
it as it was. So no format has anything left to hide.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from rlmatrix.model import credentials
from rlmatrix.model.credentials import MASK
from rlmatrix.model.setup import Setup
from rlmatrix.model.trial import Pool, Record, SkipRecord
from rlmatrix.system.privacy import Mask

T = TypeVar("T")
# These hold rlmatrix's own words, which must stay as they are. Any other field may quote the user.
_OWN_FIELDS = {
    *("id", "finished", "outcome", "obstacle", "gpu_uuids", "case", "symptom", "script"),
    *("program", "probe", "on_baseline", "evidence", "host", "role", "signal", "received", "killed_for", "status", "context_gpu"),
}
_BY_TEST = ("tests", "test_obstacles")  # the user's names, each with a word of ours


def mask_for(settings: Mapping[str, Any], passed: Iterable[str] = ()) -> Mask:
    """Return a mask that also hides a scenario's credentials, and the values passed to it."""
    secrets = {*passed, *credentials.in_variables(settings.get("env", {}))}
    for key in ("args", "command", "pytest", "requires"):
        secrets |= credentials.in_arguments(settings.get(key, ()))
    return Mask(secrets)


def rewritten(value: T, rewrite: Callable[[str], str]) -> T:
    """Return a copy of a trial, of evidence or of settings, with all of the user's text rewritten."""
    copy: Any = value
    if isinstance(value, str):
        copy = rewrite(value)
    elif isinstance(value, list | tuple):
        copy = type(value)(rewritten(item, rewrite) for item in value)
    elif isinstance(value, dict):
        copy = {key: rewritten(item, rewrite) for key, item in value.items()}
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        changes = _changed_fields(value, rewrite)
        copy = dataclasses.replace(value, **changes) if changes else value
    return copy  # type: ignore[no-any-return]


def _changed_fields(record: Any, rewrite: Callable[[str], str]) -> dict[str, Any]:
    changes = {}
    for name in record.__dataclass_fields__.keys() - _OWN_FIELDS:
        if not (before := getattr(record, name)):
            continue
        is_by_test = name in _BY_TEST and isinstance(before, dict)
        after = _renamed(before, rewrite) if is_by_test else rewritten(before, rewrite)
        if after != before:
            changes[name] = after
    return changes


def _renamed(by_test: dict[str, str], rewrite: Callable[[str], str]) -> dict[str, str]:
    """Two tests that differ only in what is masked stay two."""
    renamed: dict[str, str] = {}
    for test, word in by_test.items():
        name = rewrite(test)
        is_masked = name.count(MASK) > test.count(MASK)
        renamed[f"{name} ({fingerprint(test)})" if is_masked or name in renamed else name] = word
    return renamed


@functools.cache
def fingerprint(text: str) -> str:
    """Return four digits that tell two secrets apart, and are too few and too slow to find one by."""
    data = text.encode(errors="replace")
    return hashlib.scrypt(data, salt=b"rlmatrix", n=2**14, r=8, p=1, dklen=2).hex()


def masked_setup(setup: Setup) -> Setup:
    """Return the setup as it is stored, shown and compared."""
    mask = mask_for(setup.settings)
    sources = {name: mask.text(place) for name, place in setup.stack.sources.items()}
    return dataclasses.replace(
        setup,
        stack=setup.stack.with_(**sources),
        scenario=masked_name(setup.scenario, mask),
        settings=rewritten(setup.settings, mask.text),
        asked_by=tuple(masked_name(word, mask) for word in setup.asked_by),
    )


def masked_name(name: str, mask: Mask) -> str:
    """Mask a path, or the values in a scenario's name such as train[DATA=/home/me/a]."""
    family, bracket, values = name.partition("[")
    if not values.endswith("]"):
        return mask.paths_in(name)
    return f"{mask.paths_in(family)}{bracket}{mask.text(values[:-1])}]"


def masked_pool(pool: Pool) -> Pool:
    """Return stored results as they may be shown or published."""
    mask, known = mask_for(pool.setup.settings), dict[str, str]()

    def rewrite(text: str) -> str:
        if text not in known:  # a cell's trials mostly repeat each other
            known[text] = mask.text(text)
        return known[text]

    records = [rewritten(record, rewrite) if _has_text(record) else record for record in pool.records]
    return Pool(masked_setup(pool.setup), records, pool.selected)


def _has_text(trial: Record) -> bool:
    """A quick look, since most trials only pass."""
    if isinstance(trial, SkipRecord):
        return True
    is_told_of = trial.notes or trial.tests or trial.context_calls or trial.extension_error or trial.collectors
    return trial.outcome != "pass" or bool(is_told_of)
