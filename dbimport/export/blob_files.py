"""Images, audio and graphs as files, under names that stay inside their folder."""

import hashlib
import os
import urllib.parse
from collections import Counter
from collections.abc import Iterable

from dbimport.common import media
from dbimport.common.names import Path
from dbimport.export import outputs
from dbimport.tables.points import Blob

_NAME_BYTES = 120
_HASH_DIGITS = 16


def write(blobs: Iterable[Blob], folder: Path) -> None:
    """As FOLDER/experiment/run/tag/step-position.extension. A repeated step gets a further number."""
    with outputs.new_folder(folder) as draft:
        uses: Counter[str] = Counter()
        for blob in blobs:
            place = os.path.join(draft, folder_name(blob.experiment), folder_name(blob.run), folder_name(blob.tag))
            os.makedirs(place, exist_ok=True)
            stem = os.path.join(place, f"{blob.step:08}-{blob.position}")
            key = stem.casefold()  # some filesystems ignore case
            uses[key] += 1
            if uses[key] > 1:
                stem += f"-{uses[key]}"
            with open(f"{stem}.{_extension(blob)}", "xb") as file:
                file.write(blob.data)


def folder_name(name: str) -> str:
    """Percent-encodes all but letters, digits and a few marks. Different names stay different."""
    if not name:
        return "%"
    safe = "".join(mark if mark.isalnum() else urllib.parse.quote(mark, safe="=,+@") for mark in name)
    if safe.startswith("."):
        safe = f"%2E{safe[1:]}"
    if len(safe.encode()) <= _NAME_BYTES:
        return safe
    start = safe.encode()[: _NAME_BYTES - _HASH_DIGITS - 1].decode(errors="ignore")
    return f"{start}~{hashlib.sha256(name.encode()).hexdigest()[:_HASH_DIGITS]}"


def _extension(blob: Blob) -> str:
    if blob.plugin not in ("images", "audio"):
        return "json" if blob.plugin == "graph_keras_model" else "pb"
    form = media.form_of(blob.data)
    return form.extension if form else "bin"
