"""What the names of tags, settings and folders suggest. It is the only code that goes by their words."""

import enum
import functools
import re

PHASES = frozenset({"train", "training", "val", "valid", "validation", "eval", "test"})
TIME_STAMP = re.compile(r"[0-9]{9,10}\.[0-9]+")
"""What PyTorch's add_hparams calls its sub-runs."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_LOSSES = frozenset({"loss", "losses", "nll", "mse", "xent", "perplexity", "ppl"})
_BETTER_LOW = _LOSSES | {"error", "err", "bpb", "wer", "cer", "mae", "rmse", "fid"}
_REWARDS = frozenset({"return", "returns", "reward", "rewards", "rew", "success"})
_BETTER_HIGH = _REWARDS | {"accuracy", "acc", "score", "auc", "bleu", "precision", "recall"}
_OF_EPISODES = _REWARDS | {"episode", "episodic", "ep"}
_HELD_OUT = frozenset({"val", "valid", "validation", "eval", "test", "episodic"})
_DIAGNOSTICS = frozenset({"clipfrac", "frac", "fraction", "explained", "approx"})  # often filed under losses/
_BOOKKEEPING = {
    "schedules": "lr learning schedule scale scaler coef coeff coefficient epsilon momentum",
    "counters": "count counter num best",
    "timings": "time timer timers timing duration runtime elapsed latency eta ms sec secs second seconds",
    "speeds": "fps sps throughput speed perf mfu tflops",
    "the machine": "sys system cpu gpu ram mem memory util",
}
_BOOKKEEPING_WORDS = frozenset(" ".join(_BOOKKEEPING.values()).split())

_REPEAT = re.compile(r"seed|(^|[._-])(trial|repeat|rep|fold|run|id|index)$", re.IGNORECASE)
_SEED_IN_A_NAME = re.compile(r"seed[=_-]?([0-9]+)", re.IGNORECASE)
_BUDGET = re.compile(
    r"(^|[./])((max|num|n|total|stop|train|training)[_-]?)*"
    r"(epochs?|steps|timesteps|iters|iterations?|updates|episodes|frames|tokens|t_max|timesteps_total)$",
    re.IGNORECASE,
)
_BATCH_SIZE = re.compile(r"batch([_-]?size)?$", re.IGNORECASE)


class Meaning(enum.Enum):
    """Of a tag."""

    LOSS = enum.auto()
    MEASUREMENT = enum.auto()
    OUTCOME = enum.auto()  # of episodes. A healthy agent has lucky ones and falls.
    BOOKKEEPING = enum.auto()  # it may jump or stand still in a healthy run


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


@functools.lru_cache(maxsize=1 << 16)
def meaning_of(tag: str) -> Meaning:
    """The last part of a name that says anything decides: `perf/loss` is a loss, and `losses/lr` is not."""
    for part in reversed(tag.split("/")):
        words = set(_words(part))
        if words & _BOOKKEEPING_WORDS:
            return Meaning.BOOKKEEPING
        if words & _LOSSES:
            return Meaning.LOSS
        if words & _DIAGNOSTICS:
            break
    return Meaning.MEASUREMENT if _OF_EPISODES.isdisjoint(_words(tag)) else Meaning.OUTCOME


def higher_is_better(tag: str) -> bool | None:
    """By its last telling word, if it has one."""
    for word in reversed(_words(tag)):
        if word in _BETTER_LOW | _BETTER_HIGH:
            return word in _BETTER_HIGH
    return None


def as_a_result(tag: str) -> tuple[bool, bool, int, str]:
    """A key that sorts first the tags by which runs are most likely judged."""
    words = _words(tag)
    return higher_is_better(tag) is None, _HELD_OUT.isdisjoint(words), len(words), tag


def is_seed(setting: str) -> bool:
    return "seed" in setting.lower()


def numbers_repeats(setting: str) -> bool:
    """A seed, a trial's number or the like."""
    return bool(_REPEAT.search(setting))


def seeds_in(run_name: str) -> tuple[str, ...]:
    return tuple(_SEED_IN_A_NAME.findall(run_name))


def is_budget(setting: str) -> bool:
    return bool(_BUDGET.search(setting))


def counts_epochs(name: str) -> bool:
    return "epoch" in name.lower()


def is_batch_size(setting: str) -> bool:
    return bool(_BATCH_SIZE.search(setting))
