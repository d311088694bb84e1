"""Merges results into the folder that is committed."""

import re
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from rlmatrix import files, paths
from rlmatrix.errors import CannotRun
from rlmatrix.results import store
from rlmatrix.results.cells import Cell, cells_of, current_pools
from rlmatrix.results.records import Pool, Setup


def file_name(setup: Setup) -> str:
    """One file for each driver, GPU model and platform, so that contributors do not conflict."""
    parts = (setup.driver, None if setup.simulated else setup.gpu, setup.platform)
    words = (re.sub(r"[^a-z0-9.]+", "-", part.lower()).strip("-.") for part in parts if part)
    return "_".join(words) + ".json"


def publish(folder: Path, new: list[Pool], render: Callable[[list[Cell]], str]) -> None:
    with FileLock(paths.cache() / "publishing.lock"):
        old = {Path(path): store.read(path) for path in sorted(map(str, folder.glob("*.json")))}
        merged = store.merge([*(pool for pools in old.values() for pool in pools or ()), *new])
        kept = current_pools(merged, prefer_verdicts=True)
        for pool in kept:
            pool.trials = [trial for trial in pool.trials if trial.seed is not None] or pool.trials
        by_file: dict[Path, list[Pool]] = {}
        for pool in sorted(
            kept, key=lambda each: (each.setup.stack.sort_key(), str(each.setup.cell))
        ):
            by_file.setdefault(folder / file_name(pool.setup), []).append(pool)
        for path in by_file:
            if old.get(path, []) is None:
                raise CannotRun(
                    f"not publishing over {path}, which cannot be read. Restore it first."
                )
        for path, pools in by_file.items():
            if _content(pools) != _content(old.get(path) or []):
                files.write_atomically(path, store.to_text(pools))
        for path, before in old.items():
            if before and path not in by_file:
                path.unlink()  # it held only excuses, which trials have now answered
        files.write_atomically(folder / "README.md", render(cells_of(kept)))


def _content(pools: list[Pool]) -> list[object]:
    """Without the times, which alone are no reason to touch a committed file."""
    return [(pool.setup, [(each.id, each.reason) for each in pool.trials]) for pool in pools]
