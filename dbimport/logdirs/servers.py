"""Which of the URLs in a database may be opened. The rule is here alone, and `Address.open` applies it.

A database may be someone else's, and to contact a server tells it who reads and when, or hands it a login. So a stored
URL is opened only in two cases:

1. It is a plain bucket and path in object storage, whose endpoint comes from the reader's own settings.
2. The reader has named that very log directory: in $DBIMPORT_LOGDIRS, or as one for this process to import. It is then
   opened as the reader spelled it, with any login.
"""

import os
import re
import shlex

from dbimport.errors import UsageError
from dbimport.logdirs import urls

VARIABLE = "DBIMPORT_LOGDIRS"

# No login, port, account or ARN can be written in such a bucket's name. Azure would take one with dots for a host.
_OWN_STORAGE = re.compile(r"((s3|gs|memory)://[\w.-]*|(az|abfs|abfss)://[\w-]+)(/.*)?", re.ASCII | re.DOTALL)
_CHAIN = "::"  # fsspec opens what follows it as another URL

_named: dict[str, str] = {}  # the reader's spellings, by their canonical form


def name(logdir: str) -> None:
    """Records, for the life of the process, that the user has given this log directory."""
    url = _outermost(logdir)
    if urls.scheme(url):
        _named[urls.canonical(url)] = url


def permitted(stored: str) -> str:
    """The URL to open for a stored one, which is not in an archive. Raises PermissionError if there is none."""
    if spelled := _named.get(stored) or _named_in_environment().get(stored):
        return spelled
    if _OWN_STORAGE.fullmatch(stored) and _CHAIN not in stored and urls.split(stored).public == stored:
        return stored
    setting = f"{VARIABLE}={shlex.quote(shlex.quote(stored))}"
    raise PermissionError(
        0, f"only the database names this server, so it was not contacted. To allow it, set {setting}"
    )


def _named_in_environment() -> dict[str, str]:
    try:
        given = shlex.split(os.environ.get(VARIABLE, ""))
    except ValueError as error:
        raise UsageError(f"${VARIABLE} must be URLs with spaces between them, quoted as in a shell: {error}.") from None
    return {urls.canonical(url): url for url in map(_outermost, given)}


def _outermost(logdir: str) -> str:
    inside = urls.in_archive(logdir)
    return inside.archive if inside else logdir
