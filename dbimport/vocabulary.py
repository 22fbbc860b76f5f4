"""What the names of tags, settings and folders suggest. It is the only code that goes by their words."""

import enum
import functools
import re
from collections.abc import Sequence
from typing import Literal, get_args

PHASES = frozenset({"train", "training", "val", "valid", "validation", "eval", "test"})
TIME_STAMP = re.compile(r"[0-9]{9,10}\.[0-9]+")
"""What PyTorch's add_hparams calls its sub-runs."""
FindingKind = Literal["non-finite", "diverged", "stalled", "flat", "spike", "empty"]
FINDINGS = get_args(FindingKind)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Of tags.
_LOSSES = _set("loss losses nll mse xent crossentropy perplexity ppl")
_REWARDS = _set("return returns reward rewards rew success")
_BETTER_LOW = _LOSSES | _set(
    "error err bpb bpc bpd wer cer eer fpr fnr mae rmse msle mape smape fid kid fvd lpips brier ece regret deviance"
)
_BETTER_HIGH = _REWARDS | _set(
    "accuracy acc auc auroc auprc bleu rouge meteor precision recall map ndcg mrr iou miou dice psnr ssim likelihood"
)
_HIGH_WITH_A_DIGIT = re.compile(r"(?<![a-z])[fr][12](?![a-z0-9])", re.IGNORECASE)  # f1 and r2
_NO_RESULT = _set("std var stddev variance scale weight coef count len length time gap drop diff delta norm")
_NEGATED = _set("neg negative")
_OF_EPISODES = _REWARDS | _set("episode episodic ep")
_HELD_OUT = _set("val valid validation dev eval test")
_PLAIN_SCORE = _HELD_OUT | _set("score scores train training mean avg average final best total episode episodic charts")
_DIAGNOSTICS = _set("clipfrac frac fraction explained approx")  # often filed under losses/
_BOOKKEEPING = {
    "schedules": "lr learning schedule scale scaler coef coeff coefficient epsilon momentum",
    "counters": "count counter num best",
    "timings": "time timer timers timing duration runtime elapsed latency eta ms sec secs second seconds",
    "speeds": "fps sps throughput speed perf mfu tflops",
    "the machine": "sys system cpu gpu ram mem memory util",
}
_BOOKKEEPING_WORDS = _set(" ".join(_BOOKKEEPING.values()))
_UNITS = {
    "steps": "step steps timesteps iter iters iteration iterations updates frames",
    "epochs": "epoch epochs",
    "episodes": "episodes",
    "samples": "samples examples",
    "tokens": "tokens",
}
_UNIT_OF_WORD = {word: unit for unit, words in _UNITS.items() for word in words.split()}
_OF_COUNTERS = _set("global total num n seen consumed current train trainer training env input so far")

# Of settings. Each is searched for in a name with dots between its parts.
_REPEAT = re.compile(
    r"seed(?!s|_steps)|(^|[._-])(trial|repeat|rep|fold|run)([_-]?(id|index|idx|num(ber)?))?$|^(id|index)$", re.I
)
_SEED_IN_A_NAME = re.compile(r"seed[=_-]?([0-9]+)", re.I)
_TASK = re.compile(r"(^|[._])(env(ironment)?|task|data(set)?|game|benchmark|domain|scenario)([._]?(id|name))?$", re.I)
_BUDGET = re.compile(
    r"(^|\.)((max|num|n|total|stop|train|training)[_-]?)*"
    r"(?P<unit>epochs?|steps|timesteps|iters|iterations?|updates|episodes|frames|tokens|samples|t_max)(_total)?$",
    re.I,
)
_WHOLE_BUDGET = re.compile(r"(max|total|stop|train|training)[^.]*$|(epochs|timesteps)$", re.I)
_BATCH_SIZE = re.compile(r"batch([_-]?size)?$", re.I)
_EARLY_STOPPING = re.compile(r"early[._-]?stop|(?<!lr_)(?<!scheduler.)(?<!plateau.)patience$", re.I)
_CIRCUMSTANCE = re.compile(
    r"""(^|[._])(
        (local|global|node|process|local_process)_(rank|index) | host(name)? | master_addr | port | pid | uuid | cwd
      | device | gpu(_ids?)? | dist_url | timestamp | date(time)? | (start|end|launch|creation)_time | created(_at)?
      | resume\w* | (job|run|trial|wandb|session)[._]?id | tensorboard_log
      | (out|output|log|logs|logging|save|run|exp|experiment|job|trial|work|root|results?|tensorboard|tb|cache)
        _?(dir|directory|folder|path|file)
      | (checkpoints?|ckpt)_?(dir|directory|folder)
    )$""",
    re.I | re.VERBOSE,
)
_LABEL = re.compile(r"(^|(^|[._])(run|exp|experiment|job|trial|wandb|logger)[._]?)(name|id|version|tag|comment)$", re.I)
_DATE_AND_TIME = re.compile(r"20[0-9]{2}[-_/]?[0-9]{2}[-_/]?[0-9]{2}[-_/T ][0-9]{2}|(?<![0-9])1[0-9]{9}(?![0-9])")
_DIGITS = re.compile("[0-9]+")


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
    """By its last telling word. None if the name does not settle it, as `reward_std` and `anomaly_score` do not."""
    words = _words(_HIGH_WITH_A_DIGIT.sub(" accuracy ", tag).replace("mAP", " map ").replace("IoU", " iou "))
    for at, word in reversed(list(enumerate(words))):
        if word in _NO_RESULT | _DIAGNOSTICS | {"lr"}:
            return None
        if word in _BETTER_LOW | _BETTER_HIGH:
            is_negated = not _NEGATED.isdisjoint(words[:at])
            if is_negated and word == "loss" and "log" not in words:  # it may be the loss on negative examples
                return None
            is_in_a_folder = word == "losses" and at < len(words) - 1  # which also holds an entropy
            return None if is_in_a_folder else (word in _BETTER_HIGH) != is_negated
    return True if "score" in words and _PLAIN_SCORE.issuperset(words) else None


def is_held_out(name: str) -> bool:
    """Of a tag, or of a phase."""
    return not _HELD_OUT.isdisjoint(_words(name))


def as_a_result(tag: str) -> tuple[bool, bool, int, str]:
    """A key that sorts first the tags by which runs are most likely judged."""
    words = _words(tag)
    return higher_is_better(tag) is None, not (is_held_out(tag) or "episodic" in words), len(words), tag


@functools.lru_cache(maxsize=1 << 16)
def unit_counted_by(tag: str) -> str | None:
    """Such as "epochs" for `train/epoch`, and "tokens" for `num_input_tokens_seen`."""
    words = [word for word in _words(tag.rpartition("/")[2]) if word not in _OF_COUNTERS]
    return _UNIT_OF_WORD.get(words[0]) if len(words) == 1 else None


def may_be_a_result(tag: str) -> bool:
    """A counter or a learning rate may well be 0 at step 0."""
    return unit_counted_by(tag) is None and meaning_of(tag) is not Meaning.BOOKKEEPING


def is_seed(setting: str) -> bool:
    return "seed" in setting.lower()


def numbers_repeats(setting: str) -> bool:
    """A seed, a trial's number or the like."""
    return bool(_REPEAT.search(setting))


def seeds_in(run_name: str) -> tuple[str, ...]:
    return tuple(_SEED_IN_A_NAME.findall(run_name))


def without_numbers(name: str) -> str:
    """The same for the names of repeats, such as `run1` and `run2`."""
    return _DIGITS.sub("0", name)


def is_incidental(setting: str, values: Sequence[object]) -> bool:
    """Whether it says where or when a job ran, or what it was called. `values` are those of some jobs.

    A name that is a plain word, such as `ppo`, may be all that tells methods apart. So may any value that jobs share.
    """
    if _CIRCUMSTANCE.search(setting):
        return True
    texts = [str(value) for value in values]
    if len(set(texts)) < len(texts) or not texts:
        return False
    if _LABEL.search(setting):
        return any(map(_DIGITS.search, texts))
    return all(isinstance(value, str) and _DATE_AND_TIME.search(value) for value in values)


def names_a_task(setting: str) -> bool:
    """Results on different tasks are not rivals."""
    return bool(_TASK.search(setting))


def unit_of_budget(setting: str) -> str | None:
    """For a setting that may say how long to train."""
    match = _BUDGET.search(setting)
    return match and _UNIT_OF_WORD.get(match["unit"].lower(), "steps")


def is_whole_budget(setting: str) -> bool:
    """`max_steps` is, and `n_steps` may be the length of a rollout."""
    return unit_of_budget(setting) is not None and bool(_WHOLE_BUDGET.search(setting))


def is_batch_size(setting: str) -> bool:
    return bool(_BATCH_SIZE.search(setting))


def is_of_early_stopping(setting: str) -> bool:
    return bool(_EARLY_STOPPING.search(setting))
