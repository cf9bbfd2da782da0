"""Table 4 of the TabCBM paper (Espinosa Zarlenga et al. 2023), as arguments of ``Config``."""

from typing import Any

# Keyword arguments of `Config`, which checks their types.
type _Settings = dict[str, Any]

EVERY_TASK: _Settings = {
    "recipe": "paper",
    "rho_hidden": (64,),
    "batch_size": 1024,
    "learning_rate": 1e-3,
    "hard_fraction": 0.0,
    "validation_fraction": 0.2,
    "supervision": 5.0,
    "coherence_rows": 256,
    "batch_norm": True,
}

_SYNTHETIC_TABLE: _Settings = {
    "phi_hidden": (16, 16),
    "embedding_size": 16,
    "head_hidden": (16,),
    "coherence": 0.1,
    "diversity": 5,
    "specificity": 5,
    "batch_norm": False,
}

TASKS: dict[str, _Settings] = {
    "synth_linear": {"n_concepts": 2, **_SYNTHETIC_TABLE},
    "synth_nonlin": {"n_concepts": 2, **_SYNTHETIC_TABLE},
    "synth_nonlin_large": {"n_concepts": 5, **_SYNTHETIC_TABLE},
    "synth_scrna": {
        "n_concepts": 11,
        "phi_hidden": (128, 64, 64),
        "embedding_size": 16,
        "head_hidden": (64, 32),
        "coherence": 1,
        "diversity": 10,
        "specificity": 10,
        "epochs": 3000,
        "patience": 750,
        "coherence_rows": 102,
    },
    "higgs": {
        "n_concepts": 8,
        "phi_hidden": (1024, 512, 256, 128),
        "embedding_size": 64,
        "head_hidden": (32, 16),
        "coherence": 0.1,
        "diversity": 0.1,
        "specificity": 0.1,
        "batch_size": 2048,
        "patience": 50,
        "pretraining_epochs": 25,
        "coherence_rows": 2048,
    },
    "pbmc": {
        "n_concepts": 6,
        "phi_hidden": (128, 64, 32),
        "embedding_size": 64,
        "head_hidden": (16, 16),
        "coherence": 0.1,
        "diversity": 0.1,
        "specificity": 0.1,
        "rho_hidden": (32, 16),
        "pretraining_epochs": 25,
    },
    "fico": {
        "n_concepts": 4,
        "phi_hidden": (256, 128, 64, 64),
        "embedding_size": 64,
        "head_hidden": (16,),
        "coherence": 0.1,
        "diversity": 10,
        "specificity": 10,
        "rho_hidden": (32,),
        "batch_size": 2024,
        "patience": 300,
        "coherence_rows": 512,
    },
}
