"""SFTP, to servers whose keys are in `known_hosts`. fsspec's own filesystem would send a login to any server.

paramiko's reader of that file fails on markers such as @revoked, knows no patterns, and keeps one key of each type for
a host, where a cluster's login nodes may have several. So the lines are matched here.
"""

import fnmatch
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem

from dbimport.logdirs.filesystems import ExplainedError

_FILES = ("~/.ssh/known_hosts", "~/.ssh/known_hosts2", "/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2")
_USUAL_PORT = 22


class _Line(NamedTuple):
    marker: str  # such as "@revoked", or empty
    key_type: str
    key: str  # in base64


class CheckedFileSystem(SFTPFileSystem):  # type: ignore[misc]
    def _connect(self) -> None:
        known = _KnownKeys(self.host, self.ssh_kwargs.get("port") or _USUAL_PORT)
        self.client = paramiko.SSHClient()
        self.client.set_missing_host_key_policy(known)
        try:
            self.client.connect(self.host, transport_factory=known.transport, **self.ssh_kwargs)
            self.ftp = self.client.open_sftp()
        except BaseException:
            self.client.close()
            raise


class _KnownKeys(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
    """Of one server. The client has no keys of its own, so it asks here about every key, before it logs in."""

    def __init__(self, host: str, port: int) -> None:
        self._command = f"ssh {host}" if port == _USUAL_PORT else f"ssh -p {port} {host}"
        lines = list(_lines_for(host.lower() if port == _USUAL_PORT else f"[{host.lower()}]:{port}"))
        self._types = {line.key_type for line in lines if not line.marker}
        self._accepted = {line.key for line in lines if not line.marker}
        self._revoked = {line.key for line in lines if line.marker == "@revoked"}

    def transport(self, *arguments: Any, **options: Any) -> Any:
        """A server has keys of several types, so it is asked for one of a type that is known."""
        transport = paramiko.Transport(*arguments, **options)
        security = transport.get_security_options()
        security.key_types = sorted(security.key_types, key=lambda algorithm: _key_type(algorithm) not in self._types)
        return transport

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        if key.get_base64() in self._revoked:
            cause = "is revoked in known_hosts"
        elif key.get_base64() in self._accepted:
            return
        elif self._accepted:
            cause = "differs from the one in known_hosts, so this may be another server"
        else:
            cause = "is not in known_hosts"
        raise ExplainedError(
            0, f"the host key of {hostname} {cause}. No login was sent. Check it with: {self._command}"
        )


def _key_type(algorithm: str) -> str:
    return "ssh-rsa" if algorithm in ("rsa-sha2-256", "rsa-sha2-512") else algorithm


def _lines_for(host: str) -> Iterator[_Line]:
    for path in filter(os.path.isfile, map(os.path.expanduser, _FILES)):
        with open(path, encoding="utf-8", errors="replace") as file:
            for fields in map(str.split, file):
                marker = fields.pop(0) if fields and fields[0].startswith("@") else ""
                if len(fields) >= 3 and not fields[0].startswith("#") and _matches(host, fields[0]):
                    yield _Line(marker, fields[1], fields[2])


def _matches(host: str, names: str) -> bool:
    """`names` is a hash, or patterns with commas between them. One that starts with ! rules a host out."""
    if names.startswith("|1|"):
        try:
            return bool(paramiko.HostKeys.hash_host(host, names) == names)
        except (ValueError, AssertionError):  # a damaged line, which ssh passes over too
            return False
    patterns = names.lower().replace("[", "[[]").split(",")  # the brackets before a port are plain text
    matching = [pattern for pattern in patterns if fnmatch.fnmatchcase(host, pattern.removeprefix("!"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
