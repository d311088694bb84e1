"""Puts a report where a workflow's readers look: the job summary and the pull request."""

import json
import os
import re
from pathlib import Path

from rlmatrix.github import body
from rlmatrix.github.api import PullRequest, ReadOnlyToken
from rlmatrix.model.errors import BadInput
from rlmatrix.report import gate
from rlmatrix.results.gate import Results, judge
from rlmatrix.system import progress


def text_of(new: Results, baseline: Results | None, limit: int = body.COMMENT_LIMIT) -> str:
    """Return the comment, in at most `limit` bytes."""
    if not baseline:
        return body.render_within(new.cells, None, limit, new.unread)
    judgement = judge(new, baseline)
    unread = [*new.unread, *baseline.unread]
    return body.render_within(new.cells, judgement.changes, limit, unread, gate.doubts(judgement))


def post(
    new: Results, baseline: Results | None, repo: str | None, number: int | None, key: str
) -> str | None:
    """Write the job summary and the pull request's comment, and return its address, if any."""
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            room = max(body.COMMENT_LIMIT, body.SUMMARY_LIMIT - file.tell())
            file.write(text_of(new, baseline, room))
    number = number or _pull_request_of_workflow()
    if summary and not number:
        progress.say("no pull request here; wrote the job summary")
        return None
    try:
        text = text_of(new, baseline)
        return _pull_request(repo, number).keep_comment(f"<!-- rlmatrix:{key} -->", text)
    except ReadOnlyToken as error:
        if not summary:
            raise
        progress.say(f"{error}. The report is in the job summary.")
        return None


def _pull_request_of_workflow() -> int | None:
    try:
        event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
        return int(event["pull_request"]["number"])
    except (KeyError, OSError, ValueError, TypeError):
        return None


def _pull_request(repo: str | None, number: int | None) -> PullRequest:
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not number or not repo or not re.fullmatch(r"[\w-]+/[\w.-]+", repo):
        raise BadInput("outside a pull request's workflow, give --repo OWNER/NAME and --pr N")
    if not re.fullmatch(r"[!-~]+", token):  # an HTTP library would quote a bad one in its error
        raise BadInput("set GITHUB_TOKEN to a token that may comment")
    api = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    return PullRequest(api, token, repo, number)
