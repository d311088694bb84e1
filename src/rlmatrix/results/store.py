"""A results folder. Each trial is a file of its own, so runs can share a folder without locks."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from rlmatrix.model.evidence import Evidence
from rlmatrix.model.setup import Setup
from rlmatrix.model.trial import Pool, Record, evidence_adapter, now
from rlmatrix.results.boundary import mask_for, masked_pool, with_text_replaced
from rlmatrix.results.pools import merge
from rlmatrix.system import files, progress
from rlmatrix.system.privacy import Mask

FORMAT = 1


@dataclass(slots=True)
class ResultsFile:
    format: Literal[1]
    pools: list[Pool]


_FILE = TypeAdapter(ResultsFile)


def to_text(pools: list[Pool]) -> str:
    """Return the JSON of a results file.

    It has a line for each setup and each trial, which keeps files small and their diffs readable.
    """
    content = _FILE.dump_python(
        ResultsFile(1, pools), mode="json", by_alias=True, exclude_defaults=True
    )
    blocks = []
    for pool in content["pools"]:
        trials = ",\n".join(f"  {json.dumps(trial)}" for trial in pool.pop("trials"))
        opening = json.dumps(pool).removesuffix("}")
        blocks.append(f'{opening}, "trials": [\n{trials}]}}')
    return f'{{"format": {FORMAT}, "pools": [\n' + ",\n".join(blocks) + "\n]}\n"


def add(folder: Path, setup: Setup, record: Record, evidence: Evidence | None = None) -> Pool:
    """Write a record and its evidence to the folder, and return the pool that was stored."""
    if evidence:  # first, so that no record points at evidence that is missing
        add_evidence(folder, record.id, evidence)
    pool = Pool(setup, [with_text_replaced(record, Mask().text)], now())
    files.write_atomically(folder / "trials" / f"{record.id}.json", to_text([pool]))
    return pool


def add_evidence(folder: Path, trial_id: str, evidence: Evidence) -> None:
    """Write a trial's output to a log, and the rest of its evidence as JSON."""
    files.write_atomically(evidence_path(folder, trial_id, ".log"), evidence.output)
    text = evidence_adapter().dump_json(evidence, exclude={"output"}, indent=1).decode()
    files.write_atomically(evidence_path(folder, trial_id, ".json"), text)


def evidence_path(folder: Path, trial_id: str, suffix: str) -> Path:
    return folder / "evidence" / f"{trial_id}{suffix}"


def evidence_of(folder: Path, trial_id: str) -> Evidence | None:
    """Return a trial's masked evidence, or None where it is gone, as from published results."""
    try:
        evidence = evidence_adapter().validate_json(
            evidence_path(folder, trial_id, ".json").read_bytes()
        )
        evidence.output = evidence_path(folder, trial_id, ".log").read_text(errors="replace")
        # The first release stored it unmasked, and the trial's own file says what to look for.
        path = folder / "trials" / f"{trial_id}.json"
        pools = _FILE.validate_json(path.read_bytes()).pools if path.exists() else []
    except (OSError, ValidationError):
        return None
    settings = pools[0].setup.settings if pools else {}
    return with_text_replaced(evidence, mask_for(settings).text)


def results_files(folder: Path) -> Iterator[str]:
    """Yield the path of each JSON file in the folder, and then of each under its trials/."""
    for parent in (folder, folder / "trials"):
        if parent.is_dir():
            yield from sorted(
                entry.path for entry in os.scandir(parent) if entry.name.endswith(".json")
            )


def read(path: str, unread: list[str] | None = None) -> list[Pool] | None:
    """Return the pools in a file, or None if it cannot be used.

    Such a file is named with the cause, on the terminal and in `unread`.
    """
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.read()
        return _FILE.validate_json(data).pools
    except OSError as error:
        cause = str(error.strerror)
    except ValidationError as error:
        if Path(path).parent.name != "trials" and _is_other_json(data):
            return []
        cause = _why_invalid(data, error)
    progress.say(f"skipping {path}: {cause}")
    if unread is not None:
        unread.append(Mask().text(f"{path}: {cause}"))
    return None


def _why_invalid(data: bytes, error: ValidationError) -> str:
    version = re.search(rb'"format":\s*(\d+)', data[:200])
    if version and int(version[1]) > FORMAT:
        return f"it has format {int(version[1])}, which needs a newer rlmatrix"
    detail = error.errors()[0]
    location = ".".join(map(str, detail["loc"])) or "JSON"
    return f"it is damaged ({location}: {detail['msg']})"


def _is_other_json(data: bytes) -> bool:
    """Return whether this is someone's own JSON, which a folder called results/ often has."""
    try:
        content = json.loads(data)
    except ValueError:
        return False
    if isinstance(content, dict):
        has_our_keys = isinstance(content.get("format"), int) or "pools" in content
        if has_our_keys:
            return False
    return bool(content)  # an empty one may be ours, emptied


def load(*folders: Path, unread: list[str] | None = None) -> list[Pool]:
    """Return the masked pools in these folders, one for each setup."""
    stored = merge(_read_all(folders, unread))
    return merge(map(masked_pool, stored))  # again, since masked settings may now be equal


def _read_all(folders: Iterable[Path], unread: list[str] | None) -> Iterator[Pool]:
    for folder in folders:
        for path in results_files(folder):
            yield from read(path, unread) or ()
