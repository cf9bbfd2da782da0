"""Check a device and backend against the CPU, and time both recipes on it.

It needs no data, and with KERAS_BACKEND=jax it runs where TensorFlow is absent. The CPU's side runs in a
second process with the cards hidden, on the backend given by --reference. It fails if they disagree.
"""

import argparse
import os
from dataclasses import replace
from typing import Any

import tabcbm_sc as tcb

from .common import hold_out, in_new_process, matched, report, timed


def fits(quick: bool, references: dict[str, Any] | None = None) -> dict[str, Any]:
    """Fit with one seed and batch size, so that only the arithmetic differs between devices."""
    import keras

    n_obs, n_vars, epochs = (1000, 600, 3) if quick else (7500, 5000, 100)
    published = replace(tcb.Config.paper("synth_linear"), epochs=epochs, pretraining_epochs=epochs // 3)
    tasks = {
        "default": (
            tcb.datasets.synth_scrna(n_obs=n_obs, n_vars=n_vars, n_types=3 if quick else 10),
            tcb.Config(batch_size=256),
        ),
        "paper": (tcb.datasets.synth_linear(n_obs=2 * n_obs), published),
    }
    results = {}
    for recipe, (adata, config) in tasks.items():
        train, test = hold_out(adata, 0)
        options = {"n_concepts": adata.obsm["concepts"].shape[1], "config": config}
        seconds = [timed(tcb.tl.tabcbm, train, "label", **options)[1]["seconds"] for _ in range(2)]
        scores = tcb.tl.predict(test, train, copy=True).obsm["X_tabcbm"]
        row = {
            "recipe": recipe,
            "backend": keras.backend.backend(),
            "device": train.uns["tabcbm"]["params"]["device"],
        }
        row |= {"first_seconds": seconds[0], "second_seconds": seconds[1]}
        if references is not None:
            _, expected = references[recipe]
            row["same_seed_least_r"] = matched(scores, expected)[2].min()
        results[recipe] = row, scores
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small data")
    parser.add_argument("--reference", default=os.environ.get("KERAS_BACKEND", "tensorflow"))
    arguments, own = parser.parse_args(), dict(os.environ)
    os.environ |= {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu", "KERAS_BACKEND": arguments.reference}
    references = in_new_process(fits, arguments.quick)
    os.environ.clear()
    os.environ |= own
    rows = [one[0] for one in fits(arguments.quick, references).values()]
    report(
        "device",
        [one[0] | {"side": "reference"} for one in references.values()]
        + [one | {"side": "checked"} for one in rows],
        ["recipe", "side", "backend", "device"],
    )
    # Cards multiply matrices with fewer digits, and training amplifies that.
    if any(row["same_seed_least_r"] < 0.95 for row in rows):
        raise SystemExit("This device disagrees with the CPU.")


if __name__ == "__main__":
    main()
