"""Settings that can have no effect say so, and the others do have one."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from helpers import QUICK, fit, small_counts

import tabcbm_sc as tcb
from tabcbm_sc._fit.idle_settings import warn_of_idle_settings
from tabcbm_sc._paper_settings import TASKS
from tabcbm_sc.tl._cross_validate import fit_request

IDLE_ON_EXPRESSION = {
    "epochs": 3,
    "patience": 1,
    "pretraining_epochs": 1,
    "batch_norm": True,
    "phi_hidden": (3,),
    "rho_hidden": (3,),
    "head_hidden": (3,),
    "coherence": 100,
    "diversity": 100,
    "coherence_rows": 5,
    "supervision": 100,
    "cosine_threshold": 0.5,
    "n_concepts": 2,
}


def warned(config, *, is_table=False, is_supervised=False, n_concepts=None):
    adata = small_counts()
    known = adata.obsm["concepts"].iloc[:, :1] if is_supervised else None
    preprocess = "table" if is_table else "counts"
    request = fit_request(adata, "label", config=config, known_concepts=known, preprocess=preprocess)
    with warnings.catch_warnings(record=True, action="always") as caught:
        warn_of_idle_settings(request, [n_concepts or config.n_concepts])
    return " ".join(str(one.message) for one in caught)


def test_idle_settings_are_named_once_and_change_nothing(fitted):
    with pytest.warns(UserWarning, match="can have no effect") as caught:
        adata = fit(small_counts(), config=replace(QUICK, **IDLE_ON_EXPRESSION))
    named = " ".join(str(one.message).partition("can have no effect")[0] for one in caught)
    assert [named.count(f"`{name}`") for name in IDLE_ON_EXPRESSION] == [1] * len(IDLE_ON_EXPRESSION)
    np.testing.assert_array_equal(adata.obsm["tabcbm_proba"], fitted.obsm["tabcbm_proba"])


@pytest.mark.parametrize(
    "name", ["phi_hidden", "rho_hidden", "head_hidden", "coherence", "diversity", "coherence_rows"]
)
def test_relu_coordinates_give_their_settings_an_effect(name):
    config = replace(QUICK, embedding_size=2, coherence=0.01)
    plain = fit(small_counts(), config=config)
    changed = fit(small_counts(), config=replace(config, **{name: IDLE_ON_EXPRESSION[name]}))
    assert not np.array_equal(plain.obsm["tabcbm_proba"], changed.obsm["tabcbm_proba"])


@pytest.mark.parametrize(
    ("settings", "fit_is", "idle"),
    [
        ({"recipe": "paper", "steps": 5}, {}, "steps"),
        ({"recipe": "paper", "supervision": 5}, {}, "supervision"),  # as in the published settings
        ({"coherence": 1, "embedding_size": 0}, {"is_table": True}, "coherence"),
        ({"specificity": 1, "hard_fraction": 1}, {}, "specificity"),
        ({"diversity": 1, "embedding_size": 2}, {"n_concepts": 1}, "diversity"),
        ({"coherence_rows": 5, "coherence": 0}, {"is_table": True}, "coherence_rows"),
    ],
)
def test_a_setting_can_be_idle_because_of_another(settings, fit_is, idle):
    assert f"`{idle}` can have no effect" in warned(tcb.Config(**settings), **fit_is)


def test_settings_that_may_act_pass_in_silence():
    assert not warned(tcb.Config(coherence=1, head_hidden=(3,)), is_table=True)
    assert not warned(tcb.Config(head_hidden=(3,), embedding_size=0), is_table=True)
    assert not warned(tcb.Config(supervision=1), is_supervised=True)
    assert not warned(tcb.Config(scoring="cosine", cosine_threshold=0.2, coherence=1))


def test_cross_validation_warns_once_and_of_what_no_fit_of_the_sweep_uses():
    config = replace(QUICK, epochs=3, n_concepts=4)
    with pytest.warns(UserWarning, match="`epochs` can have no effect") as caught:
        tcb.tl.cross_validate(small_counts(), "label", n_folds=2, n_concepts=[5, "auto"], config=config)
    assert len(caught) == 1


@pytest.mark.parametrize("task", TASKS)
def test_published_settings_pass_in_silence(task):
    assert not warned(tcb.Config.paper(task), n_concepts=3)
