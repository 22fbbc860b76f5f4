"""Gives a setting one name and one value, however its writer spelled them."""

import math

from dbimport.settings import literals
from dbimport.settings.model import Settings, Value, same

_WRAPPED_FLOAT = ".__float__"  # Ray's JSON for a number that JSON has no word for
_ODD_FLOATS = {"Infinity": math.inf, "-Infinity": -math.inf, "NaN": math.nan}


def dotted(name: str) -> str:
    """Writers that flatten a nested key join it with slashes or with dots."""
    return name.replace("/", ".")


def tidied(settings: Settings) -> Settings:
    """Two spellings of a name stay apart if their values differ."""
    all_names = " ".join(settings)  # one search is quicker than one in each name
    if "wandb" in all_names and any(map(_is_of_wandb, settings)):
        settings = _unwrapped(settings)
    if "/" not in all_names and _WRAPPED_FLOAT not in all_names:
        return settings
    tidy: Settings = {}
    for name, value in settings.items():
        if name.endswith(_WRAPPED_FLOAT) and value in _ODD_FLOATS:
            tidy[name.removesuffix(_WRAPPED_FLOAT)] = _ODD_FLOATS[str(value)]
            continue
        rival = tidy.get(dotted(name), settings.get(dotted(name), value))
        tidy[dotted(name) if same(rival, value) else name] = value
    return tidy


def _is_of_wandb(name: str) -> bool:
    return name == "wandb_version" or name.startswith("_wandb.")


def _unwrapped(settings: Settings) -> Settings:
    """W&B stores each setting as its `value` and a `desc`, beside records of its own."""
    plain = {}
    for name, value in settings.items():
        key, wrapper, rest = f"{name}.".partition(".value.")
        if not _is_of_wandb(name) and (wrapper or not name.endswith(".desc")):
            plain[f"{key}.{rest}".rstrip(".")] = value
    return plain


def restored(value: Value) -> object:
    """The hparams plugin has no null and no list, so writers log those as the text that Python prints for them."""
    is_printed = type(value) is str and (value == "None" or value.startswith(("[", "(")))
    return literals.parse(str(value)) if is_printed else value
