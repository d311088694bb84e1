"""Prints the environment in which gpu.yml's jobs may run, or nothing if they may not.

GitHub would create a missing one without protection, and queue jobs for a day with no runner.

Usage: python -m rlmatrix.github.guard IS_A_FORK
"""

import os
import sys

from rlmatrix.github.api import environment_rules
from rlmatrix.model.errors import CannotRun


def main(*, is_a_fork: bool) -> None:
    """Print the environment's name if it exists. Raise if a fork's has no required reviewers."""
    name = "gpu-for-forks" if is_a_fork else "gpu"
    api = os.environ["GITHUB_API_URL"]
    token = os.environ["GITHUB_TOKEN"]
    rules = environment_rules(api, token, os.environ["GITHUB_REPOSITORY"], name)
    if rules is None:
        print(f"::notice::No GPU job runs until the environment `{name}` exists.", file=sys.stderr)
    elif is_a_fork and "required_reviewers" not in rules:
        raise CannotRun(f"the environment `{name}` needs required reviewers")
    else:
        print(name)


if __name__ == "__main__":
    try:
        main(is_a_fork=sys.argv[1] == "true")
    except CannotRun as error:
        sys.exit(str(error))
