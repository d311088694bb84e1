"""Merges results into the folder that is committed, and touches no file there but its own."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from rlmatrix.model.bug import Bug
from rlmatrix.model.errors import BadInput, CannotRun
from rlmatrix.model.setup import Setup
from rlmatrix.model.text import plural
from rlmatrix.model.trial import Pool
from rlmatrix.plan import bugs
from rlmatrix.results import store
from rlmatrix.results.boundary import masked_pool
from rlmatrix.results.cells import CellResult, cells_of
from rlmatrix.results.pools import current_pools, merge
from rlmatrix.system import files, paths, progress

# In the first line of each page and script, where it tells them from the user's.
NOTICE = "<!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->"
FIRST_PAGE = "README.md"
_STAGING = ".rlmatrix-publishing"
_FOLDERS_OF_PAGES = ("drivers", "bugs")


def file_name(setup: Setup) -> str:
    """Return the name of the file in which a setup's trials are published.

    There is one for each driver, GPU model and platform, so that contributors do not conflict.
    """
    gpu = None if setup.simulated else setup.gpu
    parts = [part for part in (setup.driver, gpu, setup.platform) if part]
    words = [re.sub(r"[^a-z0-9.]+", "-", part.lower()).strip("-.") for part in parts]
    return "_".join(words) + ".json"


def page_of_driver(setup: Setup) -> str:
    return f"drivers/{file_name(setup).removesuffix('.json')}.md"


def page_of_bug(bug: Bug) -> str:
    return f"bugs/{bug.id}.md"


def script_of_bug(bug: Bug) -> str:
    return f"bugs/{bug.id}.py"


def _pages_and_scripts_of_bugs() -> list[str]:
    names = []
    for bug in bugs.known():
        names += [page_of_bug(bug), script_of_bug(bug)]
    return names


def _require_room_for_pages(folder: Path, pages: Iterable[str]) -> None:
    if folder.exists() and not folder.is_dir():
        raise _in_the_way(folder)
    for name in _FOLDERS_OF_PAGES:
        inner = folder / name
        if inner.is_symlink() or (inner.exists() and not inner.is_dir()):
            raise _in_the_way(inner)
    for name in pages:
        page = folder / name
        if page.is_symlink() or (page.exists() and not _is_our_page(page)):
            raise _in_the_way(page)


def require_room(folder: Path, setups: Collection[Setup] = ()) -> None:
    """Raise if a page, or the file of one of these setups, would replace what is not ours."""
    of_bugs = _pages_and_scripts_of_bugs()
    of_drivers = [page_of_driver(setup) for setup in setups]
    _require_room_for_pages(folder, [FIRST_PAGE, *of_drivers, *of_bugs])
    for path in sorted({folder / file_name(setup) for setup in setups}):
        if not path.exists() and not path.is_symlink():
            continue
        pools = store.read(str(path))
        if pools is None:
            raise CannotRun(f"not publishing over {path}, which cannot be read. Restore it first.")
        if not _is_our_file(path, pools):
            raise _in_the_way(path)


def _in_the_way(path: Path) -> BadInput:
    return BadInput(
        f"--publish would replace {path}, which rlmatrix did not write. Move or rename it first."
    )


def _is_our_page(page: Path) -> bool:
    if not page.is_file() or page.is_symlink():
        return False
    first_line, _, _ = page.read_bytes().partition(b"\n")
    return NOTICE.encode() in first_line


def _is_our_file(path: Path, pools: list[Pool]) -> bool:
    """Return whether it has the name that publishing gave it. A renamed copy is the user's."""
    return {file_name(pool.setup) for pool in pools} == {path.name} and not path.is_symlink()


def publish(
    folder: Path, new: list[Pool], render: Callable[[list[CellResult], list[str]], dict[str, str]]
) -> None:
    """Merge these pools into the folder's files, and write its pages again.

    `render` takes the cells and the files that cannot be read, and returns each page by its name.
    """
    stand_ins = {pool.setup.cell for pool in new if pool.setup.has_replaced_kernels}
    if stand_ins:
        progress.say(
            f"not publishing {plural(len(stand_ins), 'cell')} in which the CPU stood in for a real "
            "GPU's kernels, since RLMATRIX_SIM_LEDGER was set"
        )
        new = [pool for pool in new if not pool.setup.has_replaced_kernels]
        if not new:
            return
    # That this machine lacks a row's driver says nothing about the row.
    tried = [pool for pool in new if pool.setup.engine]
    with FileLock(paths.cache() / "publishing.lock"):
        require_room(folder, [pool.setup for pool in tried])
        unread: list[str] = []
        our_files, users_pools = _read_folder(folder, unread)
        published = [masked_pool(pool) for pools in our_files.values() for pool in pools]
        copies = [masked_pool(pool) for pool in users_pools]

        kept = _current_trials(merge([*published, *tried]))
        by_file = _by_file(folder, kept)
        texts = {
            path: store.to_text(pools)
            for path, pools in by_file.items()
            if _content(pools) != _content(our_files.get(path, []))
        }

        shown = _current_trials(merge([*copies, *kept]))
        pages = render(cells_of(shown), unread)
        _require_room_for_pages(folder, pages)
        texts |= {folder / name: text for name, text in pages.items()}

        _write_together(texts, folder / _STAGING)
        for path in our_files.keys() - by_file.keys():
            path.unlink()  # later trials have answered all that it held
        _remove_old_pages(folder, pages)
    _say_what_was_replaced(published, kept)


def _read_folder(folder: Path, unread: list[str]) -> tuple[dict[Path, list[Pool]], list[Pool]]:
    """Return the pools of each file that publishing wrote, and those of all the user's files."""
    our_files = {}
    users_pools = []
    for path in sorted(folder.glob("*.json")):
        pools = store.read(str(path), unread) or []
        if _is_our_file(path, pools):
            our_files[path] = pools
        else:
            users_pools += pools
    return our_files, users_pools


def _remove_old_pages(folder: Path, pages: Collection[str]) -> None:
    """Remove the pages of drivers and bugs that the results no longer have, but no copy of one."""
    of_bugs = set(_pages_and_scripts_of_bugs())
    of_drivers = {f"drivers/{path.name}" for path in folder.glob("drivers/*_*.md")}
    for name in (of_bugs | of_drivers).difference(pages):
        if _is_our_page(folder / name):
            (folder / name).unlink()


def _current_trials(pools: list[Pool]) -> list[Pool]:
    """Return each cell's current pool. One that has trials loses its skip record."""
    current = []
    for pool in current_pools(pools, prefer_verdicts=True):
        if pool.trials:
            current.append(replace(pool, records=list(pool.trials)))
        else:
            current.append(replace(pool, records=pool.records[-1:]))
    return current


def _by_file(folder: Path, pools: list[Pool]) -> dict[Path, list[Pool]]:
    by_file: dict[Path, list[Pool]] = {}
    for pool in sorted(pools, key=lambda pool: (pool.setup.stack.sort_key(), str(pool.setup.cell))):
        by_file.setdefault(folder / file_name(pool.setup), []).append(pool)
    return by_file


def _content(pools: list[Pool]) -> list[object]:
    """Return all but the times, which alone are no reason to touch a committed file."""
    return [
        (pool.setup, [replace(record, finished="") for record in pool.records]) for pool in pools
    ]


def _write_together(texts: dict[Path, str], staging: Path) -> None:
    """Write every file in a folder that git ignores, so that a kill leaves nothing to commit."""
    files.remove_tree(staging)
    staging.mkdir(parents=True)
    try:
        (staging / ".gitignore").write_text("*\n")
        for path, text in texts.items():
            files.write_atomically(staging / path.name, text)
        for path in texts:
            path.parent.mkdir(exist_ok=True)
            (staging / path.name).replace(path)
    finally:
        files.remove_tree(staging)


def _say_what_was_replaced(published: list[Pool], kept: list[Pool]) -> None:
    staying = {trial.id for pool in kept for trial in pool.trials}
    replaced = [
        pool.setup.cell
        for pool in published
        for trial in pool.trials
        if trial.has_verdict and trial.id not in staying
    ]
    if replaced:
        progress.say(
            f"replaced {plural(len(replaced), 'published trial')} of "
            f"{plural(len(set(replaced)), 'cell')}, whose code, lock or settings have changed"
        )
