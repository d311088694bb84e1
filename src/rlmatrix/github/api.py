"""GitHub's API: one comment that is kept up to date, and an environment's protection."""

import time
from collections.abc import Iterator
from typing import Any

import requests

from rlmatrix.model.errors import CannotRun
from rlmatrix.system import downloads, progress

_ACTIONS_ACCOUNT = "github-actions[bot]"
_ATTEMPTS = 4
_LONGEST_WAIT = 300  # seconds
_HINTS = {401: ": the token is not valid", 404: ": no such pull request, or no access"}


class ReadOnlyToken(CannotRun):
    """GitHub refused a call, as it does when the token may not comment."""


class PullRequest:
    """The comments of one pull request."""

    def __init__(self, api: str, token: str, repository: str, number: int) -> None:
        self._api = api.rstrip("/")
        self._number = number
        self._issues = f"{self._api}/repos/{repository}/issues"
        self._http = _session(token)

    def keep_comment(self, marker: str, text: str) -> str:
        """Update our comment that starts with the marker, or post one. Return its address."""
        body = {"body": f"{marker}\n{text}"}
        if comment := self._find_comment(marker):
            reply = self._call("PATCH", f"{self._issues}/comments/{comment['id']}", body)
        else:
            reply = self._call("POST", f"{self._issues}/{self._number}/comments", body)
        return str(reply.json().get("html_url"))

    def _find_comment(self, marker: str) -> dict[str, Any] | None:
        account = self._account()
        for comment in self._comments():
            # Anyone can paste the marker, so the author counts too.
            author = (comment.get("user") or {}).get("login")
            text = comment.get("body") or ""
            if author == account and text.startswith(marker):
                return comment
        return None

    def _account(self) -> str:
        try:
            return str(self._call("GET", f"{self._api}/user").json()["login"])
        except ReadOnlyToken:  # a workflow's token belongs to no user
            return _ACTIONS_ACCOUNT

    def _comments(self) -> Iterator[dict[str, Any]]:
        url = f"{self._issues}/{self._number}/comments?per_page=100"
        while url.startswith(f"{self._api}/"):  # the token goes nowhere else
            page = self._call("GET", url)
            yield from page.json()
            url = page.links.get("next", {}).get("url", "")

    def _call(self, method: str, url: str, body: object = None) -> requests.Response:
        """Send a request, waiting out rate limits, and raise unless it succeeds."""
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                reply = self._http.request(method, url, json=body, timeout=60)
            except requests.RequestException as error:
                raise CannotRun(f"cannot reach GitHub: {downloads.describe(error)}") from None
            wait = _rate_limit_wait(reply)
            if wait is None:
                break
            if wait > _LONGEST_WAIT or attempt == _ATTEMPTS:
                raise CannotRun(f"GitHub's rate limit holds for another {wait:.0f} s")
            progress.say(f"waiting {wait:.0f} s for GitHub's rate limit")
            time.sleep(wait)
        if reply.status_code == 403:
            raise ReadOnlyToken("the token may not comment; it needs `pull-requests: write`")
        if not reply.ok:
            hint = _HINTS.get(reply.status_code, "")
            raise CannotRun(f"GitHub answered {reply.status_code}{hint}")
        return reply


def environment_rules(api: str, token: str, repository: str, name: str) -> list[str] | None:
    """Return the kinds of an environment's protection rules, or None if it does not exist."""
    url = f"{api.rstrip('/')}/repos/{repository}/environments/{name}"
    try:
        reply = _session(token).get(url, timeout=60)
        if reply.status_code == 404:
            return None
        reply.raise_for_status()
        return [rule["type"] for rule in reply.json().get("protection_rules", ())]
    except requests.RequestException as error:
        cause = downloads.describe(error)
        raise CannotRun(f"cannot read the environment `{name}` from GitHub: {cause}") from None


def _session(token: str) -> requests.Session:
    http = downloads.session()
    http.auth = lambda request: _with_token(request, token)  # not .netrc's
    http.headers.update(
        {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
    )
    return http


def _with_token(request: requests.PreparedRequest, token: str) -> requests.PreparedRequest:
    request.headers["Authorization"] = f"Bearer {token}"
    return request


def _rate_limit_wait(reply: requests.Response) -> float | None:
    """Return the seconds to wait before trying again, or None if this is no rate limit."""
    if reply.status_code not in (403, 429):
        return None
    retry_after = reply.headers.get("retry-after", "")
    if retry_after.isdigit():
        return int(retry_after)
    reset = reply.headers.get("x-ratelimit-reset", "")
    if reply.headers.get("x-ratelimit-remaining") == "0" and reset.isdigit():
        return max(1, int(reset) - time.time())
    if reply.status_code == 429 or "rate limit" in reply.text.lower():
        return 60
    return None
