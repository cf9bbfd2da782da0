"""Table 4 of the TabCBM paper (Espinosa Zarlenga et al. 2023), as arguments of ``Config``."""

from typing import Any

EVERY_TASK: dict[str, Any] = {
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


def _task(
    k: int, phi: tuple[int, ...], m: int, f: tuple[int, ...], losses: tuple[float, ...], **rest: Any
) -> Any:
    weights = dict(zip(("coherence", "diversity", "specificity"), losses, strict=True))
    return {"n_concepts": k, "phi_hidden": phi, "embedding_size": m, "head_hidden": f, **weights, **rest}


TASKS: dict[str, dict[str, Any]] = {
    **{
        name: _task(k, (16, 16), 16, (16,), (0.1, 5, 5), batch_norm=False)
        for name, k in (("synth_linear", 2), ("synth_nonlin", 2), ("synth_nonlin_large", 5))
    },
    "synth_scrna": _task(
        11, (128, 64, 64), 16, (64, 32), (1, 10, 10), epochs=3000, patience=750, coherence_rows=102
    ),
    "higgs": _task(
        8, (1024, 512, 256, 128), 64, (32, 16), (0.1, 0.1, 0.1),
        batch_size=2048, patience=50, pretraining_epochs=25, coherence_rows=2048,
    ),
    "pbmc": _task(
        6, (128, 64, 32), 64, (16, 16), (0.1, 0.1, 0.1), rho_hidden=(32, 16), pretraining_epochs=25
    ),
    "fico": _task(
        4, (256, 128, 64, 64), 64, (16,), (0.1, 10, 10),
        rho_hidden=(32,), batch_size=2024, patience=300, coherence_rows=512,
    ),
}  # fmt: skip
