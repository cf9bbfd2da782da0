"""The branch for a GPU, forced on the CPU."""

from collections import deque
from copy import deepcopy

import numpy as np
import pytest

from tabcbm_sc import Config, datasets, pp, tl
from tabcbm_sc._core.turns import in_turns, together
from tabcbm_sc._fit import stages
from tabcbm_sc._network import backend, lanes, loop
from tabcbm_sc._network.runs import Run
from tabcbm_sc._network.weights import each_weight

BRIEF = Config(steps=30, batch_size=64)


@pytest.fixture
def card(monkeypatch):
    """The programs that are compiled. Each has fixed shapes, and so is one compilation."""
    monkeypatch.setattr(backend, "_started_device", lambda: "GPU (stand-in)")
    monkeypatch.setattr(lanes, "_programs", programs := deque())
    return programs


def cells(seed, n_types=3):
    return datasets.synth_scrna(n_obs=500, n_vars=400, n_types=n_types, rng=seed)


def table(seed):
    values = datasets.synth_nonlin(n_obs=600, rng=seed)
    columns = values.to_df().iloc[:, :12].assign(label=values.obs["label"])
    return pp.from_dataframe(columns, obs_keys="label")


@pytest.mark.slow
def test_other_seeds_and_folds_compile_nothing(card):
    adata = cells(0)
    tl.tabcbm(adata, "label", config=BRIEF)
    assert len(card) == 1
    tl.tabcbm(adata, "label", config=BRIEF, rng=1)
    tl.tabcbm(adata, "label", config=BRIEF, n_concepts=7)
    tl.tabcbm(adata, "label", config=BRIEF, n_runs=2)
    folds = tl.cross_validate(adata, "label", config=BRIEF)
    assert len(card) == 1
    assert folds.query("model == 'tabcbm'")["accuracy"].mean() > 0.5


@pytest.mark.slow
def test_each_kind_of_a_tables_networks_is_compiled_once(card):
    """A fold may go on to a larger network than the first fit tried."""
    adata = table(0)
    tl.tabcbm(adata, "label", config=BRIEF)
    tl.tabcbm(adata, "label", config=BRIEF, rng=1)
    tl.cross_validate(adata, "label", config=BRIEF)
    assert len(card) == len({program.kind for program in card}) >= 4


@pytest.mark.slow
def test_folds_are_one_batch(card, monkeypatch):
    batches = []
    train = lanes._train_in_lanes
    monkeypatch.setattr(
        lanes, "_train_in_lanes", lambda *given: (batches.append(len(given[1])), train(*given))
    )
    tl.cross_validate(cells(0), "label", config=BRIEF)
    assert batches == [5, 5]  # with soft masks, and with hard ones
    assert [program.n_lanes for program in card] == [5]


@pytest.mark.slow
@pytest.mark.parametrize(("data", "stage_name"), [(cells, "soft masks"), (table, "combinations, soft masks")])
def test_padded_lanes_train_as_single_runs_do(data, stage_name, monkeypatch):
    """The two lanes differ in their rows, inputs, concepts and steps."""
    stored = []

    def record(weights, rows, held, stage, rng, journal):
        if stage.name == stage_name:
            stored.append((weights, rows, held, stage, rng, journal))
        return weights, []

    monkeypatch.setattr(stages, "train", record)
    tl.tabcbm(data(0), "label", n_concepts=3, config=Config(steps=20, batch_size=64))
    tl.tabcbm(data(1)[:400].copy(), "label", n_concepts=4, config=Config(steps=12, batch_size=64))
    expected = [loop.train(*deepcopy(arguments)) for arguments in stored]

    monkeypatch.setattr(backend, "_started_device", lambda: "GPU (stand-in)")
    runs = [Run(*arguments) for arguments in stored]
    in_turns(lanes.train_beside_others, runs)
    assert len(runs) == 2
    for run, (weights, records) in zip(runs, expected, strict=True):
        assert run.records[-1].losses == pytest.approx(records[-1].losses, rel=1e-3, abs=1e-4)
        for weight in each_weight(weights):
            np.testing.assert_allclose(run.weights[weight.part][weight.key], weight.array, atol=5e-3)


def test_calls_that_take_turns_share_their_steps():
    batches = []

    def call(name, n_steps):
        for step in range(n_steps):
            together(batches.append, f"{name}{step}")
        return name.upper()

    assert in_turns(call, "abc", [2, 0, 3]) == ["A", "B", "C"]
    assert batches == [["a0", "c0"], ["a1", "c1"], ["c2"]]


def test_an_error_in_one_call_ends_the_others():
    finished = []

    def call(divisor):
        together(len, divisor)
        quotient = 1 / divisor
        together(len, quotient)
        finished.append(divisor)

    with pytest.raises(ZeroDivisionError):
        in_turns(call, [1, 0, 2])
    assert not finished


@pytest.mark.parametrize(("platform", "advice"), [("linux", r"\.\[gpu\]"), ("win32", "WSL 2")])
def test_the_advice_on_an_unused_card_fits_the_platform(platform, advice, monkeypatch):
    monkeypatch.setattr(backend, "_started_device", lambda: "CPU")
    monkeypatch.setattr(backend, "_installed_card", lambda: "Stand-in card")
    monkeypatch.setattr(backend.sys, "platform", platform)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.warns(UserWarning, match=advice):
        backend.warn_if_card_unused()
