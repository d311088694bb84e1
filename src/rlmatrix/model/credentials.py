"""Recognises credentials, by the name that they are given under or by their form.

docs/privacy.md lists both. An export carries this module, so it needs only the standard library.
"""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

MASK = "***"
Span = tuple[int, int]  # where a credential starts and ends in a text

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
    """Return whether a value could be a secret at all. Switches and small numbers cannot."""
    return not _SWITCH_OR_NUMBER.fullmatch(value.strip()) and not value.startswith(MASK)


def is_credential(name: str, value: str) -> bool:
    """Return whether a variable, an option or a key of this name holds a credential."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[0] == "no" or words[-1] in _DESCRIBING or not is_worth_hiding(value):
        return False
    if any(_SECRET_WORD.fullmatch(word) for word in words) or words[-1] in _SECRET_LAST_WORDS:
        return True
    has_ambiguous_word = any(word in ("token", "tokens", "key", "keys", "pass") for word in words)
    if has_ambiguous_word and _looks_random(value):
        return True
    for kind, word in itertools.pairwise(words):
        if kind in _KINDS_OF_KEY and word in ("key", "keys"):
            return True
    return _is_named_like_a_credential(name, words)


def _is_named_like_a_credential(name: str, words: Sequence[str]) -> bool:
    """Return whether a name uses "token", "key" or "pass" as a credential's name does."""
    last = words[-1]
    is_compound = len(words) > 1
    if is_compound and words[-2] in _ORDINARY:
        return False
    if name in ("PASS", "Pwd") or last.endswith("token"):
        return True
    if is_compound and last in ("pass", "pwd"):
        return True
    ends_in_key = is_compound and last == "key"
    return name.isupper() and ("token" in words or ends_in_key)


def _looks_random(value: str) -> bool:
    """Return whether digits and letters alternate as in a token, unlike Llama-3-8B or Conv2d."""
    for piece in re.split(r"[_./:-]", value):
        if len(piece) >= 10 and len(re.findall(r"\d+|[^\d]+", piece)) >= 5:
            return True
    return bool(_UUID.fullmatch(value))


def masked(text: str, *, is_code: bool = False) -> str:
    """Return the text with MASK for each credential. In code, a value must be in quotes."""
    pieces = []
    position = 0
    for start, end in sorted(_spans(text, is_code=is_code)):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    pieces.append(text[position:])
    return "".join(pieces)


def in_text(text: str, *, is_code: bool = False) -> set[str]:
    """Return the credentials in a text, and of `user:password` the password too."""
    secrets = {text[start:end] for start, end in _spans(text, is_code=is_code)}
    passwords = {match[1].partition(":")[2] for match in _USER_AND_PASSWORD.finditer(text)}
    return {secret for secret in secrets | passwords if is_worth_hiding(secret)}


def in_variables(variables: Mapping[str, str]) -> set[str]:
    """Return the credentials among the values of environment variables."""
    secrets = set()
    for name, value in variables.items():
        secrets |= in_text(value)
        if is_credential(name, value):
            secrets.add(value)
    return secrets


def in_arguments(words: Sequence[str]) -> set[str]:
    """Return the credentials in a command's words, as in `--token X` and `wandb.api_key=X`."""
    secrets = set()
    for previous, word in itertools.pairwise(["", *words]):
        secrets |= in_text(word)
        name, equals, value = word.partition("=")
        if equals and " " not in name and is_credential(name, value):
            secrets.add(value)
        if previous in ("-u", "--user"):
            secrets |= in_text(f"{previous} {word}")
        follows_an_option = previous.startswith("-") and "=" not in previous
        if follows_an_option and not word.startswith("--") and is_credential(previous, word):
            secrets.add(word)
    return secrets


def _spans(text: str, *, is_code: bool) -> Iterator[Span]:
    """Yield the span of each credential. They come in no order, and may overlap."""
    for match in _TOKENS.finditer(text):
        yield match.span()
    for match in _BEARER.finditer(text):
        yield match.span(1)
    for match in _LOGIN.finditer(text):
        yield match.span(match.lastindex or 0)
    if "://" in text:
        yield from _spans_in_urls(text)
    if _MAY_NAME_ONE.search(text):
        yield from _spans_of_quoted_values(text)
        if not is_code:
            yield from _spans_of_unquoted_values(text)


def _spans_of_quoted_values(text: str) -> Iterator[Span]:
    for match in _QUOTED.finditer(text):
        is_listed = "," in match[0] and not match["name"].startswith("-")  # as in ["token", "id"]
        has_default = _WITH_A_DEFAULT.search(text, max(0, match.start() - 15), match.start())
        if (has_default or not is_listed) and _is_given_as_credential(match):
            yield match.span("value")


def _spans_of_unquoted_values(text: str) -> Iterator[Span]:
    for match in _WHOLE_LINE.finditer(text):
        is_password = _SECRET_WORD.search(match["name"].lower()) and "Error" not in match["name"]
        if is_password and not _CODE.fullmatch(match["value"]) and _is_given_as_credential(match):
            yield match.span("value")
    for match in _UNQUOTED.finditer(text):
        if _is_assignment(match) and _is_given_as_credential(match):
            yield match.span("value")


def _is_given_as_credential(match: re.Match[str]) -> bool:
    value = match["value"]
    return is_credential(match["name"], value) and not _PLACEHOLDER.fullmatch(value)


def _is_assignment(match: re.Match[str]) -> bool:
    """Return whether this gives a value, and is not prose ("invalid token: expired") or code."""
    name, sign, value = match.group("name", "sign", "value")
    if _CODE.fullmatch(value) or value in ("Bearer", "Basic") or value == name:
        return False
    if sign == " ":
        return name.startswith("--") and not value.startswith("-")
    is_prose = sign == ": " and value.rstrip(".:").isalpha() and value.islower()
    return not is_prose or bool(_SECRET_WORD.search(name.lower()))


def _spans_in_urls(text: str) -> Iterator[Span]:
    for pattern in (_USER_AND_PASSWORD, _USER_ALONE):
        for match in pattern.finditer(text):
            if not _PLACEHOLDER.fullmatch(match[1].rpartition(":")[2]):
                yield match.span(1)
    for url in _URL.finditer(text):
        start, end = url.span(1)
        for match in _SIGNED.finditer(text, start, end):
            yield match.span(1)
        for match in _RANDOM_SEGMENT.finditer(text, start, end):
            if _looks_random(match[0]):
                yield match.span()
