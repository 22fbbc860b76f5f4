"""The rules of docs/checking.md, spelled out a series at a time, against the engine at any size of batch."""

import math

import numpy as np
import pandas as pd
import pytest

from dbimport.checks import engine
from dbimport.database import select
from dbimport.store.read import snapshot
from tests import logs


def random_series(rng):
    count = int(rng.choice([1, 2, 25, 60, 150, 400, 1500, 2600]))
    values = 2 + np.exp(-np.arange(count) / 50) + rng.normal(0, rng.choice([0.01, 0.1]), count)
    if rng.random() < 0.15:
        values = rng.lognormal(0, 1, count)
    for _ in range(rng.integers(4)):
        at = rng.choice([rng.integers(count), min(count - 1, 1024 + rng.integers(-110, 110))])
        values[at : at + rng.choice([1, 3, 20])] *= rng.choice([0.1, 1.3, 3, 30])
    if rng.random() < 0.3:
        values[rng.choice([0, rng.integers(count)]) :] = rng.choice([0, 2.5])
    for _ in range(rng.integers(3)):
        at = rng.choice([0, rng.integers(count)])
        values[at : at + rng.choice([1, 5, 1200])] = rng.choice([math.nan, math.inf, -math.inf])
    return pd.Series(values.astype(np.float32).astype(float), index=np.cumsum(rng.integers(0, 3, count)))


def finite(series):
    return series[np.isfinite(series)]


def non_finite(series, peers):
    bad = ~np.isfinite(series)
    if 2 * sum(np.isfinite(peer.iloc[0]) for peer in peers) <= len(peers):
        bad &= ~bad.cummin()
    if bad.any():
        trailing = bad.index[bad[::-1].cummin()[::-1].to_numpy()]
        outcome = f"still so, since step {trailing[0]}" if len(trailing) else "recovered"
        yield "non-finite", bad.idxmax(), f"{outcome}; {bad.sum():,} of {len(series):,} points"


def tail_of(series):
    is_level = (series - series.iloc[-1]).abs() <= 1e-5 * abs(series.iloc[-1])
    return series[is_level[::-1].cummin()[::-1].to_numpy()]


def is_constant(series):
    return len(tail_of(series)) >= max(20, len(series) / 4)


def is_noisy(series):
    changes = series.diff().where(series.diff().abs() > 1e-5 * series.abs(), 0)
    return (changes * changes.shift() < 0).sum() >= max(3, (len(series) - len(tail_of(series))) / 5)


def flat(series, peers, is_loss):
    if series.empty or not is_constant(series):
        return
    level = series.iloc[-1]
    peers = [peer for peer in peers if len(peer) >= 20]
    should_vary = is_noisy(series) or 2 * sum(is_noisy(peer) and not is_constant(peer) for peer in peers) > len(peers)
    saturated = level.is_integer() and level in (series.min(), series.max())
    if (is_loss and len(tail_of(series)) < len(series)) or (should_vary and not saturated):
        yield "flat", tail_of(series).index[0], None


def peaks(series, window):
    values = series.reset_index(drop=True)
    backwards = values[::-1]
    sides = [values.shift().rolling(window, 10), backwards.shift().rolling(window, 5)]
    table = pd.DataFrame({"value": values, "before": sides[0].median(), "after": sides[1].median()})
    table["highest"] = (values > sides[0].max()) & (values >= sides[1].max().sort_index())
    table["neighbour"] = pd.concat([values.shift(1), values.shift(-1)], axis=1).max(axis=1)
    table = table.loc[values.groupby(values.index // window).idxmax()].dropna()
    table["baseline"] = table[["before", "after"]].max(axis=1)
    table["height"] = table.value - table.baseline
    table["lone"] = table.neighbour - table.baseline < table.height / 3
    plain = values.to_numpy()
    windows = [(plain[max(0, at - window) : at], plain[at + 1 : at + 1 + window]) for at in table.index]
    table["sigma"] = [1.4826 * np.mean([np.median(abs(side - np.median(side))) for side in two]) for two in windows]
    return table.astype({"sigma": float})


def noise_of(values):
    around = pd.concat([values.shift(by) for by in (-2, -1, 1, 2)], axis=1).median(axis=1, skipna=False)
    return ((values - around) / around).abs().replace(np.inf, 0).fillna(0)


def chance_of(share, noise, count):
    tail = np.log(noise[noise > 0].nlargest(count + 1).to_numpy())
    if len(tail) < 2:
        return 1
    excess = (tail - tail[-1]).sum()
    return (len(tail) - 1) * (excess / (excess + max(0, np.log(max(share, 1e-300)) - tail[-1]))) ** (len(tail) - 1)


def spikes(series, logged, is_loss):
    window = min(max(logged // 10, 10), 100)
    wide = min(logged // 4, 100)
    looks = [(1, window)] + ([(1, wide)] * (wide >= 1.5 * window) if is_loss else [(-1, window)])
    for sign, size in looks if len(series) else []:
        table = peaks(sign * series, size)
        table["share"] = table.height / table.baseline.abs()
        chosen = table.highest & (table.sigma > 0) & (table.height > 10 * table.sigma) & (table.share > 0.2)
        chosen &= ~table.lone | ((size == window) & (is_loss | (table.share > 10)))
        chosen &= is_loss | (table.sigma <= table.baseline.abs() / 2)
        noise = noise_of(series.reset_index(drop=True))
        for at in table.index[chosen & ~table.lone]:
            noise.iloc[max(0, at - 2) : at + min(size // 2, 10)] = 0
        for at, peak in table[chosen].iterrows():
            others = noise.drop(at)
            count = int(np.clip(0.3 * len(noise), 5, 40))
            share = max(peak.share, noise[at])
            beside = chance_of((peak.neighbour - peak.baseline) / abs(peak.baseline), others, count) / len(noise)
            chance = chance_of(share, others, count) * (1 if peak.lone else min(1, 2 * beside))
            if chance < (0.03 if share > 16 * others.max() else 0.0015):
                yield "spike", series.index[at], None


def expected(written):
    for (run, tag), series in written.items():
        peers = [other for (its_run, its_tag), other in written.items() if its_tag == tag and its_run != run]
        is_loss = tag.startswith("loss")
        found = [
            *non_finite(series, peers),
            *flat(finite(series), list(map(finite, peers)), is_loss),
            *spikes(finite(series), len(series), is_loss),
        ]
        yield from ((run, tag, *each) for each in found)


def found_by_engine(ws, batch_points):
    with snapshot.take(ws.db) as state:
        found = engine.findings(state, select(None, {}), now=0, batch_points=batch_points).found
    found = [each for each in found if each.kind != "diverged"]  # which the simulation holds
    return {(each.run.name, *each[1:4], each.detail if each.kind == "non-finite" else None) for each in found}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.matrix(1)
def test_ragged_repeated_and_non_finite_points(ws, seed):
    rng = np.random.default_rng(seed)
    tags = [f"{name}/{number}" for name in ("loss", "score") for number in range(4)]
    written = {(f"run{run}", tag): random_series(rng) for run in range(5) for tag in tags}
    for third in range(3):  # so that no series is stored in one piece
        for (run, tag), series in written.items():
            part = series.iloc[len(series) * third // 3 : len(series) * (third + 1) // 3]
            ws.append(*(logs.scalar(step, value, tag) for step, value in part.items()), run=run)
        ws.reload()

    wanted = set(expected(written))
    assert {each[2] for each in wanted} == {"non-finite", "flat", "spike"}
    assert found_by_engine(ws, 1 << 17) == found_by_engine(ws, 3000) == wanted

    # A series that is split has its noise measured in each part, so only marginal spikes may differ.
    differing = found_by_engine(ws, 1024) ^ wanted
    assert all(kind == "spike" and len(written[run, tag]) > 1024 for run, tag, kind, *_ in differing)


@pytest.mark.parametrize("peak", [1900, 1947, 1948, 2040, 2047, 2048, 2049, 2147, 2148])
def test_a_spike_on_the_edge_of_a_batch_is_found_once(ws, peak):
    loss = np.random.default_rng(0).normal(2, 0.02, 4100)
    loss[peak - 10 : peak + 11] += 2 - abs(np.arange(-10, 11)) / 6
    ws.write(*(logs.scalar(step, value) for step, value in enumerate(loss)))
    ws.reload()
    assert found_by_engine(ws, 1024) == {("run", "loss", "spike", peak, None)}
