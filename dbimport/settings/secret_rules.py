"""What counts as a secret: a value whose name says so, or one that has the well-known shape of a key.

A real setting that is taken for a secret makes different jobs look alike. So a name that may mean something else, such
as `cache_key`, counts only with a value that looks random, and a random value alone, such as a hash, never does.
Every pattern here takes linear time.
"""

import enum
import functools
import re
from typing import Any

MASK = "***"
LONGEST_NAME = 200  # in characters; of a longer one, only the end is looked at


class Suspicion(enum.IntEnum):
    """How clearly a name speaks of a secret."""

    NONE = 0
    POSSIBLE = 1  # `service_key`
    LIKELY = 2  # `token`, which in a model's output is a piece of text
    SURE = 3  # `api_key`


NAME_HINTS = "token|key|secret|pass|pwd|credential|auth|webhook"
"""Every suspicious name holds one of these."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_PART_OF_A_NAME = re.compile(r"[^./]+")
_PASSWORDS = ("password", "passwords", "passwd", "passphrase")
_SURE_ENDINGS = (*_PASSWORDS, "apikey", "apikeys", "authorization", "clientsecret")
_LIKELY_WORDS = {"credential", "credentials", "pwd", "secret", "secrets", "webhook"}
_NAMES_OF_NUMERIC_SECRETS = (*_PASSWORDS, "pwd", "secret", "secrets")
_OWNER_AND_NOUN = re.compile(r"(.+?)(key|token|pass)")
_OWNERS = {
    *("access", "account", "admin", "anthropic", "api", "app", "auth", "aws", "azure", "bearer", "bot", "claude"),
    *("clearml", "client", "cohere", "comet", "consumer", "dagshub", "databricks", "db", "deepseek", "deploy"),
    *("discord", "encryption", "fireworks", "gcp", "gemini", "gh", "github", "gitlab", "google", "grok", "groq", "hf"),
    *("hub", "huggingface", "kaggle", "langchain", "langsmith", "license", "master", "minio", "mistral", "mlflow"),
    *("neptune", "ngc", "oauth", "openai", "openrouter", "perplexity", "pinecone", "private", "redis", "refresh"),
    *("replicate", "roboflow", "secret", "serpapi", "signing", "slack", "smtp", "ssh", "subscription", "swanlab"),
    *("tavily", "telegram", "together", "wandb", "xai"),
}
_KINDS_OF_PLAIN_KEY = {
    *("cache", "column", "config", "data", "dataset", "experiment", "group", "hash", "image", "input", "label"),
    *("metric", "model", "monitor", "output", "primary", "prng", "prompt", "public", "random", "rng", "run", "sort"),
    *("target", "text"),
}
_KINDS_OF_TEXT_TOKEN = {
    *("audio", "blank", "boi", "bos", "class", "cls", "delimiter", "end", "eod", "eoi", "eol", "eos", "eot", "first"),
    *("image", "img", "init", "initializer", "instance", "lang", "language", "last", "mask", "modifier", "next", "oov"),
    *("pad", "padding", "per", "placeholder", "pool", "pooling", "prefix", "prompt", "sep", "separator", "sos"),
    *("special", "start", "stop", "suffix", "task", "think", "unk", "unknown", "video", "vision"),
}

STAND_IN = r"<[^<>\n]{1,60}>|\[[A-Z_]{1,30}\]|\$\{[\w.:/ \[\]-]{1,200}\}|\$[A-Z_]{1,60}"
"""A mask, a tokenizer's marker, or a reference to where the secret is kept."""
_NO_SECRET = re.compile(rf"{STAND_IN}|\*+|\W{{0,3}}|(?i:none|null|true|false|yes|no|nan|redacted)")
_NUMBER = re.compile(r"-?[0-9]{1,11}(?:\.[0-9]{1,20})?(?:e-?[0-9]{1,3})?")
_ONE_WORD = re.compile(r"[\w+/=.:~-]+")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}")

# The first group of each is kept, and the rest of the match is the secret.
_SHAPED_KEY = re.compile(
    r"""(?<![A-Za-z0-9_-])()(?:
        (?:hf|api_org|gsk|r8|npm|gh[pousr])_[A-Za-z0-9]{30,}
      | (?:github_pat_|glpat-|wandb_v1_|pypi-AgE|nvapi-|xox[abeprs]-|ya29\.|AIza|sk-(?:ant|proj|or|svcacct)-)[\w-]{20,}
      | (?:sk-|xai-|pplx-|tvly-|[sr]k_live_|dapi)[A-Za-z0-9]{30,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])
      | eyJhcGlf[\w+/=-]{30,}  # Neptune's
      | eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]*  # a JSON web token
    )""",
    re.VERBOSE | re.ASCII,
)
_IN_A_LOGIN = r"""[^/\s"'|<>]"""
_SHAPES = (
    re.compile(r"()-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\:,]*(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"),
    _SHAPED_KEY,
    re.compile(r"(Bearer )(?=[A-Za-z._~+/-]{0,40}[0-9])[\w.~+/=-]{16,}"),
    re.compile(r"(wandb login (?:--relogin )?)[0-9a-f]{40}"),
    re.compile(r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w/-]+"),
    re.compile(r"([?&;](?:sig|Signature|X-Amz-Signature|X-Goog-Signature)=)[\w%+/=-]+"),
    re.compile(r"(s3a?://\w{1,128}:)[\w/+]{1,128}(?=@)"),  # AWS's passwords hold slashes
    re.compile(rf"(https?://)(?:(?!:){_IN_A_LOGIN}){{1,500}}(?=(?::|:x-oauth-basic)?@)"),  # a token in a user's place
    re.compile(rf"""(://[^/@:\s"']*:)(?!x-oauth-basic@){_IN_A_LOGIN}+(?=@)"""),
)
_HINTS = re.compile(
    rf"{NAME_HINTS}|://|hf_|api_org_|gsk_|r8_|npm_|gh[pousr]_|github_pat_|glpat-|wandb_v1_|wandb login|pypi-|nvapi-|xox"
    r"|ya29|aiza|sk-|xai-|pplx-|tvly-|k_live_|dapi|akia|asia|eyj|bearer |hooks\.slack|sig=|signature="
)


def may_hold_a_secret(text: str) -> bool:
    """A quick test, which most texts fail. No name or shape in such a text is a secret's."""
    return _HINTS.search(text.lower()) is not None


def without_shapes(text: str) -> str:
    """Masks what is a secret under any name: a well-known kind of key, or the login of a URL."""
    for shape in _SHAPES:
        text = shape.sub(rf"\1{MASK}", text)
    return text


def suspicion(name: str, parent: str = "") -> Suspicion:
    """A bare `key` or `token` goes by its parent, as in `wandb.key`. A dotted name counts as the nested ones do."""
    return _of_name(name[-LONGEST_NAME:], parent[-LONGEST_NAME:])


@functools.lru_cache(maxsize=16384)
def _of_name(name: str, parent: str) -> Suspicion:
    found = Suspicion.NONE
    for part in _PART_OF_A_NAME.findall(name):
        words = _words(part)
        if words in (["key"], ["token"]):
            words = _words(parent)[-1:] + words
        if found < Suspicion.LIKELY:  # only a clear name speaks for what lies below it
            found = Suspicion.NONE
        found = max(found, _of_words(words))
        parent = part
    return found


def _words(name: str) -> list[str]:
    words = [word.lower() for word in _WORD.findall(name)]
    if words and (joined := _OWNER_AND_NOUN.fullmatch(words[-1])) and joined[1] in _OWNERS:
        words[-1:] = joined.groups()
    return words[:-1] if words[-2:] == ["key", "id"] else words


def _of_words(words: list[str]) -> Suspicion:
    if not words:
        return Suspicion.NONE
    *qualifiers, noun = words
    kind = qualifiers[-1] if qualifiers else ""
    has_owner = not _OWNERS.isdisjoint(qualifiers)
    if any(word.endswith(_SURE_ENDINGS) for word in words):
        return Suspicion.SURE
    if noun in ("key", "keys") and kind not in _KINDS_OF_PLAIN_KEY and has_owner:
        return Suspicion.SURE
    if noun == "token" and kind not in _KINDS_OF_TEXT_TOKEN:
        return Suspicion.SURE if has_owner else Suspicion.LIKELY
    if noun in ("pass", "auth", *_LIKELY_WORDS) and kind in _OWNERS:
        return Suspicion.SURE
    if not _LIKELY_WORDS.isdisjoint(words):
        return Suspicion.LIKELY
    if noun in ("key", "keys", "auth") and kind not in _KINDS_OF_PLAIN_KEY:
        return Suspicion.POSSIBLE
    is_qualified_key = has_owner and not {"key", "token", "tokens"}.isdisjoint(words)  # as in `api_key_backup`
    return Suspicion.POSSIBLE if is_qualified_key else Suspicion.NONE


def is_secret(name: str, value: Any, is_named_clearly: bool) -> bool:
    """For a value under a suspicious name. A number is a secret only as a password."""
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        return not _NO_SECRET.fullmatch(value) and (is_named_clearly or _looks_random(value))
    is_number = isinstance(value, int | str) and not isinstance(value, bool)
    return is_number and is_named_clearly and name[-LONGEST_NAME:].lower().endswith(_NAMES_OF_NUMERIC_SECRETS)


def _looks_random(text: str) -> bool:
    if not _ONE_WORD.fullmatch(text):
        return False
    is_uuid = list(map(len, text.split("-", 5))) == [8, 4, 4, 4, 12]
    return is_uuid or any(sum(map(str.isdigit, run)) > 1 and not run.isdigit() for run in _LONG_RUN.findall(text))
