"""What an answer has to say besides its value. It is gathered with the answer, and whoever shows that shows this."""

import logging
from collections.abc import Sequence

logger = logging.getLogger("dbimport")


class Remarks:
    """Each is kept once, in the order in which they were made."""

    def __init__(self) -> None:
        self._levels: dict[str, int] = {}
        self._shown: set[str] = set()
        self._is_logged = True

    def warn(self, text: str) -> None:
        """Of something that bears on whether the answer is what was meant."""
        self._levels[text] = logging.WARNING

    def note(self, text: str) -> None:
        self._levels[text] = logging.INFO

    @property
    def warnings(self) -> list[str]:
        return [text for text, level in self._levels.items() if level == logging.WARNING]

    def take_warnings(self) -> list[str]:
        """For a caller that shows them itself, so that they are not logged."""
        self._shown.update(self.warnings)
        return self.warnings

    def log_nothing(self) -> None:
        """For a server, whose log is not for its viewers."""
        self._is_logged = False

    def log(self) -> None:
        """Those that nobody has shown yet."""
        for text, level in self._levels.items():
            if self._is_logged and text not in self._shown:
                logger.log(level, "%s", text)
        self._shown.update(self._levels)


def first_few(texts: Sequence[str], most: int) -> str:
    return ", ".join(texts[:most]) + (", ..." if len(texts) > most else "")


def size(byte_count: float) -> str:
    """Such as "512 bytes" or "1.5 MB"."""
    if byte_count < 1000:
        return f"{byte_count:.0f} bytes"
    amount = byte_count / 1000
    for unit in ("kB", "MB", "GB"):
        if amount < 1000:
            return f"{amount:.1f} {unit}"
        amount /= 1000
    return f"{amount:.1f} TB"


def counted(count: int, noun: str) -> str:
    """Such as "1 run" or "1,024 runs"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
