"""A results folder. Each trial is a file of its own, so runs can share a folder without locks."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from rlmatrix.model.digest import digest
from rlmatrix.model.evidence import Evidence
from rlmatrix.model.setup import Setup
from rlmatrix.model.trial import Pool, Record, evidence_adapter, now
from rlmatrix.results.boundary import mask_for, masked_pool, rewritten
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
    """A line for each setup and each trial, which keeps files small and their diffs readable."""
    blocks, whole = [], ResultsFile(1, pools)
    for pool in _FILE.dump_python(whole, mode="json", by_alias=True, exclude_defaults=True)["pools"]:
        trials = ",\n".join(f"  {json.dumps(trial)}" for trial in pool.pop("trials"))
        blocks.append(f'{json.dumps(pool)[:-1]}, "trials": [\n{trials}]}}')
    return f'{{"format": {FORMAT}, "pools": [\n' + ",\n".join(blocks) + "\n]}\n"


def add(folder: Path, setup: Setup, record: Record, evidence: Evidence | None = None) -> Pool:
    if evidence:  # first, so that no record points at evidence that is missing
        add_evidence(folder, record.id, evidence)
    pool = Pool(setup, [rewritten(record, Mask().text)], now())
    files.write_atomically(folder / "trials" / f"{record.id}.json", to_text([pool]))
    return pool


def add_evidence(folder: Path, trial_id: str, evidence: Evidence) -> None:
    files.write_atomically(evidence_path(folder, trial_id, ".log"), evidence.output)
    text = evidence_adapter().dump_json(evidence, exclude={"output"}, indent=1).decode()
    files.write_atomically(evidence_path(folder, trial_id, ".json"), text)


def evidence_path(folder: Path, trial_id: str, suffix: str) -> Path:
    return folder / "evidence" / f"{trial_id}{suffix}"


def evidence_of(folder: Path, trial_id: str) -> Evidence | None:
    """None where it is gone, as it is from published results."""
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
    return rewritten(evidence, mask_for(pools[0].setup.settings if pools else {}).text)


def results_files(folder: Path) -> Iterator[str]:
    for place in (folder, folder / "trials"):
        if place.is_dir():
            yield from sorted(
                each.path for each in os.scandir(place) if each.name.endswith(".json")
            )


def read(path: str, unread: list[str] | None = None) -> list[Pool] | None:
    """None if it cannot be used, after naming the file and the cause, in `unread` too."""
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.read()
        return _FILE.validate_json(data).pools
    except OSError as error:
        cause = str(error.strerror)
    except ValidationError as error:
        if Path(path).parent.name != "trials" and _is_other_json(data):
            return []
        detail = error.errors()[0]
        version = re.search(rb'"format":\s*(\d+)', data[:200])
        if version and int(version[1]) > FORMAT:
            cause = f"it has format {int(version[1])}, which needs a newer rlmatrix"
        else:
            cause = (
                f"it is damaged ({'.'.join(map(str, detail['loc'])) or 'JSON'}: {detail['msg']})"
            )
    progress.say(f"skipping {path}: {cause}")
    if unread is not None:
        unread.append(Mask().text(f"{path}: {cause}"))
    return None


def _is_other_json(data: bytes) -> bool:
    """Whether this is someone's own JSON, which a folder called results/ often has."""
    try:
        content = json.loads(data)
    except ValueError:
        return False
    if isinstance(content, dict) and (isinstance(content.get("format"), int) or "pools" in content):
        return False
    return bool(content)  # an empty one may be ours, emptied


def load(*folders: Path, unread: list[str] | None = None) -> list[Pool]:
    paths = (path for folder in folders for path in results_files(folder))
    stored = merge(pool for path in paths for pool in read(path, unread) or ())
    return merge(map(masked_pool, stored))  # again, since masked settings may now be alike
