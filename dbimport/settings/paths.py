"""The settings in a run's path, such as `lr=0.1,seed=2/`."""

import re

from dbimport.settings import literals, secrets, trees
from dbimport.settings.model import Settings, SettingsError

_NAME = r"[A-Za-z_][\w.-]*"
_BETWEEN_PIECES = re.compile(rf",\s*(?=\+{{0,2}}{_NAME}=)")  # not the commas of a list
_PIECE = re.compile(rf"\+{{0,2}}({_NAME})=([^=]+)")  # Hydra writes a plus before a key that it adds
# In `lr=0.1_batch_size=32`, only the end of a number shows where the next name starts.
_NUMBER_THEN_NAME = re.compile(rf"(={literals.NUMBER})[_-](?=[A-Za-z][\w.]*=)")
_START_TIME = re.compile(r"_[0-9]{4}-[0-9]{2}-[0-9]{2}_[0-9]{2}-[0-9]{2}-[0-9]{2}$")
# Ray Tune rounds values in a trial's name (1e-5 is `lr=0.0000`) and cuts it short. Its params.json has them whole.
_RAY_TRIAL = re.compile(r"[^=]*_(?:[0-9a-f]{5}_[0-9]{5}|[0-9a-f]{8})_[0-9]+_[^=]+=")


def parse(directory: str) -> Settings:
    """A deeper folder wins. A piece that could be read in two ways gives nothing."""
    tree = {}
    for folder in directory.split("/"):
        if "=" not in folder or (_START_TIME.search(folder) and _RAY_TRIAL.match(folder)):
            continue
        folder = _NUMBER_THEN_NAME.sub(r"\1,", _START_TIME.sub("", folder))
        for piece in _BETWEEN_PIECES.split(folder):
            if match := _PIECE.fullmatch(piece):
                tree[match[1]] = literals.parse_logged(match[2])
    try:
        return trees.flatten(secrets.masked(tree))
    except SettingsError:
        return {}
