"""Recognises credentials, by the name that they are given under or by their form.

docs/privacy.md lists both. An export carries this module, so it needs only the standard library.
"""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

MASK = "***"
Span = tuple[int, int]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_SECRET_WORD = re.compile(
    r"\w*(password|passwd|passphrase|secret|apikey|accesskey|privatekey)|credentials?|creds"
)
_SECRET_LAST_WORDS = {"auth", "authorization", "cookie", "pat", "dsn", "webhook", "pw"}
# These say where a credential is, or what it is like.
_DESCRIBING = {"file", "path", "dir", "name", "length", "len", "size", "type", "env", "var"}
# Training code has many keys, tokens and passes that open nothing.
_ORDINARY = set(
    """action obs observation state reward return value done in out input output next last first
    sort group cache priority advantage loss metric log traj index primary agent pixels image
    pad padding eos bos unk sep cls mask start end stop special per new think rng prng seed
    forward backward second single two multi low high band env policy target model task""".split()
)
_KINDS_OF_KEY = set(
    """api access secret private auth license licence subscription account signing encryption
    master session client app service deploy ssh wandb""".split()
)
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SWITCH_OR_NUMBER = re.compile(r"(?i)true|false|yes|no|on|off|none|null|-?\d{0,4}|-?\d{0,4}\.\d+")

_TOKENS = re.compile(
    r"(?<![A-Za-z0-9])(?:gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|hf_[A-Za-z0-9]{20,}"
    r"|sk-[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|xox[a-z]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}"
    r"|AIza[\w-]{30,}|ya29\.[\w-]{20,}|pypi-Ag[\w-]{20,}|npm_\w{30,}|wandb_v1_[\w-]{20,}"
    r"|eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]*)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w+/=\s\\:,]*(?:-----END [A-Z ]{0,31}-----)?"
)
_BEARER = re.compile(r"\b(?:Bearer|(?i:authorization)\W{1,4}(?:Basic|[Tt]oken)) +([\w.~+/=-]{6,})")
# To the last @ before the path, since a password may have one. It may have a / too.
_USER_AND_PASSWORD = re.compile(
    r"://([^\s/:@'\"]{0,200}:(?!\d+/)[^\s@'\"]{1,500}(?:@[^\s/@'\"]{0,200}){0,5})@"
)
_USER_ALONE = re.compile(r"https?://([^\s/:@'\"]{1,500})@")
_URL = re.compile(r"https?://[^\s/'\"]{1,300}(/[^\s'\"<>)]*)")
_SIGNED = re.compile(r"(?i)[?&](?:[\w-]{0,20}-)?(?:sig|signature|key|code)=([^\s&#]{6,})")
_RANDOM_SEGMENT = re.compile(r"(?<=/)(?![0-9a-f]{40}\b)[\w-]{20,}(?=[/?]|$)")
_NAME = r"(?<![\w.-])(?P<name>[\w.-]{2,80})"
_QUOTED = re.compile(
    rf"""{_NAME}(?:["']\]?)? {{0,8}}(?:: *str *=|[:=]|(?<=["']),) {{0,8}}"""
    r"""(?P<quote>["'])(?=(?P<value>[^"'\n]{1,2000})(?P=quote))"""
)
_UNQUOTED = re.compile(
    rf"{_NAME}(?P<sign> ?= ?|: | )(?=(?P<value>[^\s\"'=][^\s\"'&,;)\]}}]{{0,2000}}))"
)
# A line of a .env, .ini or YAML file, whose value is all the rest: DB_PASSWORD=a;b c
_WHOLE_LINE = re.compile(
    r"(?m)^ {0,20}(?:export )?(?P<name>[\w.-]{2,80})(?P<sign> ?= ?|: )(?P<value>[^\s\"'=][^\r\n]*)"
)
_WITH_A_DEFAULT = re.compile(r"(?:getenv|environ\.get|setdefault)\([\"']$")  # getenv("KEY", "x")
_LOGIN = re.compile(  # curl -u me:pw, and a line of .netrc
    r"(?<!\S)(?:-u|--user)[ =][\w.@-]{1,80}:(?!\d+\b)(\S+)|\blogin \S{1,80}\s{1,20}password (\S+)"
)
_CODE = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+|[\w.]+[(\[].*|str")
_PLACEHOLDER = re.compile(r"\$?\{.*\}|\$[A-Z_]+|<.*>|%s")
# A quick look, which spares most text the patterns above.
_MAY_NAME_ONE = re.compile(r"(?i)pass|pw|secret|token|key|cred|auth|cookie|pat\b|dsn|webhook")


def is_worth_hiding(value: str) -> bool:
    """Whether a value could be a secret at all. Switches and small numbers cannot."""
    return not _SWITCH_OR_NUMBER.fullmatch(value.strip()) and not value.startswith(MASK)


def is_credential(name: str, value: str) -> bool:
    """Whether a variable, an option or a key of this name holds a credential."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[0] == "no" or words[-1] in _DESCRIBING or not is_worth_hiding(value):
        return False
    before, last = ["", *words][-2:]
    if any(map(_SECRET_WORD.fullmatch, words)) or last in _SECRET_LAST_WORDS:
        return True
    if {"token", "tokens", "key", "keys", "pass"} & {*words} and _looks_random(value):
        return True
    if any(
        kind in _KINDS_OF_KEY and word in ("key", "keys")
        for kind, word in itertools.pairwise(words)
    ):
        return True
    if before in _ORDINARY:
        return False
    if name.isupper() and ("token" in words or (last == "key" and before) or name == "PASS"):
        return True
    return last.endswith("token") or (last in ("pass", "pwd") and bool(before)) or name == "Pwd"


def _looks_random(value: str) -> bool:
    """Whether digits and letters alternate as in a token, and not as in Llama-3-8B or Conv2d."""
    pieces = (piece for piece in re.split(r"[_./:-]", value) if len(piece) >= 10)
    runs = (len(re.findall(r"\d+|[^\d]+", piece)) for piece in pieces)
    return any(count >= 5 for count in runs) or bool(_UUID.fullmatch(value))


def masked(text: str, *, is_code: bool = False) -> str:
    """Return the text with MASK for each credential. In code, a value must be in quotes."""
    pieces, position = [], 0
    for start, end in sorted(_spans(text, is_code=is_code)):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def in_text(text: str, *, is_code: bool = False) -> set[str]:
    """Return the credentials in a text, and of `user:password` the password too."""
    found = {text[start:end] for start, end in _spans(text, is_code=is_code)}
    passwords = {match[1].partition(":")[2] for match in _USER_AND_PASSWORD.finditer(text)}
    return set(filter(is_worth_hiding, found | passwords))


def in_variables(variables: Mapping[str, str]) -> set[str]:
    """Return the credentials among the values of environment variables."""
    found = set()
    for name, value in variables.items():
        found |= in_text(value)
        if is_credential(name, value):
            found.add(value)
    return found


def in_arguments(words: Sequence[str]) -> set[str]:
    """Return the credentials in a command's words, as in `--token X` and `wandb.api_key=X`."""
    found = set()
    for previous, word in itertools.pairwise(["", *words]):
        found |= in_text(word)
        name, equals, value = word.partition("=")
        if equals and " " not in name and is_credential(name, value):
            found.add(value)
        is_its_value = previous.startswith("-") and "=" not in previous and word[:2] != "--"
        if previous in ("-u", "--user"):
            found |= in_text(f"{previous} {word}")
        if is_its_value and is_credential(previous, word):
            found.add(word)
    return found


def _spans(text: str, *, is_code: bool) -> Iterator[Span]:
    yield from (match.span() for match in _TOKENS.finditer(text))
    yield from (match.span(1) for match in _BEARER.finditer(text))
    yield from (match.span(match.lastindex or 0) for match in _LOGIN.finditer(text))
    if "://" in text:
        yield from _in_urls(text)
    if not _MAY_NAME_ONE.search(text):
        return
    for match in _QUOTED.finditer(text):
        is_listed = "," in match[0] and not match["name"].startswith("-")  # as in ["token", "id"]
        has_default = _WITH_A_DEFAULT.search(text, max(0, match.start() - 15), match.start())
        if (has_default or not is_listed) and _is_given_as_credential(match):
            yield match.span("value")
    for match in () if is_code else _WHOLE_LINE.finditer(text):
        is_password = _SECRET_WORD.search(match["name"].lower()) and "Error" not in match["name"]
        if is_password and not _CODE.fullmatch(match["value"]) and _is_given_as_credential(match):
            yield match.span("value")
    for match in () if is_code else _UNQUOTED.finditer(text):
        if _is_assignment(match) and _is_given_as_credential(match):
            yield match.span("value")


def _is_given_as_credential(match: re.Match[str]) -> bool:
    name, value = match["name"], match["value"]
    return is_credential(name, value) and not _PLACEHOLDER.fullmatch(value)


def _is_assignment(match: re.Match[str]) -> bool:
    """Whether this gives a value, as against prose ("invalid token: expired") or source code."""
    value = match["value"]
    if _CODE.fullmatch(value) or value in ("Bearer", "Basic") or value == match["name"]:
        return False
    if match["sign"] == " ":
        return match["name"].startswith("--") and not value.startswith("-")
    is_prose = match["sign"] == ": " and value.rstrip(".:").isalpha() and value.islower()
    return not is_prose or bool(_SECRET_WORD.search(match["name"].lower()))


def _in_urls(text: str) -> Iterator[Span]:
    for pattern in (_USER_AND_PASSWORD, _USER_ALONE):
        for match in pattern.finditer(text):
            if not _PLACEHOLDER.fullmatch(match[1].rpartition(":")[2]):
                yield match.span(1)
    for url in _URL.finditer(text):
        start, end = url.span(1)
        yield from (match.span(1) for match in _SIGNED.finditer(text, start, end))
        for match in _RANDOM_SEGMENT.finditer(text, start, end):
            if _looks_random(match[0]):
                yield match.span()
