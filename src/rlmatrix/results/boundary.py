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
_OWN_FIELDS = set(
    "id finished outcome obstacle gpu_uuids case symptom script program probe on_baseline "
    "evidence host role signal received killed_for status context_gpu".split()
)
_BY_TEST = ("tests", "test_obstacles")  # the user's names, each with a word of ours


def mask_for(settings: Mapping[str, Any], passed: Iterable[str] = ()) -> Mask:
    """Return a mask that also hides a scenario's credentials, and the values passed to it."""
    secrets = {*passed, *credentials.in_variables(settings.get("env", {}))}
    for key in ("args", "command", "pytest", "requires"):
        secrets |= credentials.in_arguments(settings.get(key, ()))
    return Mask(secrets)


def with_text_replaced(value: T, rewrite: Callable[[str], str]) -> T:
    """Return a copy of a trial, evidence or settings, with all of the user's text rewritten."""
    copy: Any = value
    if isinstance(value, str):
        copy = rewrite(value)
    elif isinstance(value, list | tuple):
        copy = type(value)(with_text_replaced(item, rewrite) for item in value)
    elif isinstance(value, dict):
        copy = {key: with_text_replaced(item, rewrite) for key, item in value.items()}
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        changes = _changed_fields(value, rewrite)
        copy = dataclasses.replace(value, **changes) if changes else value
    return copy  # type: ignore[no-any-return]


def _changed_fields(record: Any, rewrite: Callable[[str], str]) -> dict[str, Any]:
    """Return the new value of each of a dataclass's fields that rewriting changes."""
    changes = {}
    for name in record.__dataclass_fields__.keys() - _OWN_FIELDS:
        before = getattr(record, name)
        if not before:
            continue
        is_by_test = name in _BY_TEST and isinstance(before, dict)
        after = (
            _rename_tests(before, rewrite) if is_by_test else with_text_replaced(before, rewrite)
        )
        if after != before:
            changes[name] = after
    return changes


def _rename_tests(by_test: dict[str, str], rewrite: Callable[[str], str]) -> dict[str, str]:
    """Rewrite the names of tests. Two that differ only in what is masked stay two."""
    renamed: dict[str, str] = {}
    for test, word in by_test.items():
        name = rewrite(test)
        is_masked = name.count(MASK) > test.count(MASK)
        if is_masked or name in renamed:
            name = f"{name} ({fingerprint(test)})"
        renamed[name] = word
    return renamed


@functools.cache
def fingerprint(text: str) -> str:
    """Return four digits that tell two secrets apart, but are too few and slow to find one by."""
    data = text.encode(errors="replace")
    return hashlib.scrypt(data, salt=b"rlmatrix", n=2**14, r=8, p=1, dklen=2).hex()


def masked_setup(setup: Setup) -> Setup:
    """Return the setup as it is stored, shown and compared."""
    mask = mask_for(setup.settings)
    sources = {name: mask.text(source) for name, source in setup.stack.sources.items()}
    return dataclasses.replace(
        setup,
        stack=setup.stack.with_(**sources),
        scenario=masked_name(setup.scenario, mask),
        settings=with_text_replaced(setup.settings, mask.text),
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
    mask = mask_for(pool.setup.settings)
    masked_texts: dict[str, str] = {}

    def rewrite(text: str) -> str:
        if text not in masked_texts:  # a cell's trials mostly repeat each other
            masked_texts[text] = mask.text(text)
        return masked_texts[text]

    records = [
        with_text_replaced(record, rewrite) if _has_text(record) else record
        for record in pool.records
    ]
    return Pool(masked_setup(pool.setup), records, pool.selected)


def _has_text(record: Record) -> bool:
    """Return whether a record may quote the user. This saves time, since most trials only pass."""
    if isinstance(record, SkipRecord) or record.outcome != "pass":
        return True
    return bool(
        record.notes
        or record.tests
        or record.context_calls
        or record.extension_error
        or record.collectors
    )
