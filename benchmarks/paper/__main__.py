"""Rebuild Tables 1, 2 and 5 and Figures 2 and 3 of the TabCBM paper.

Each job's result is kept in benchmarks/recorded/paper.jsonl, so only missing jobs run.
"""

import argparse
import time
from fnmatch import fnmatch
from importlib import import_module
from itertools import groupby

from .jobs import Job, every_job, recorded
from .page import write_page
from .tasks import Split

# Imported on use, so that TabCBM's own jobs need none of the baselines' packages.
_MODULES = {"tabcbm": "ours", "xgboost": "trees", "lightgbm": "trees"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    parser.add_argument(
        "patterns",
        nargs="*",
        default=["*"],
        help="jobs to run, as METHOD-TASK-N_SUPERVISED-SEED with wildcards: 'tabcbm-scrna-*' (default: all)",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--fresh", action="store_true", help="run these jobs again, even if recorded")
    mode.add_argument("--cached", action="store_true", help="run nothing, and report what is recorded")
    parser.add_argument("--docs", action="store_true", help="also update docs/paper.md and its figures")
    args = parser.parse_args()

    for pattern in args.patterns:
        if not any(fnmatch(job.name, pattern) for job in every_job()):
            parser.error(f"no job matches {pattern!r}. Jobs are named like {every_job()[0].name!r}.")
    chosen = [job for job in every_job() if any(fnmatch(job.name, one) for one in args.patterns)]
    if not args.cached:
        done = {} if args.fresh else recorded()
        run([job for job in chosen if job not in done])
    write_page(docs=args.docs)


def run(jobs: list[Job]) -> None:
    for (task, seed), sharing in groupby(jobs, key=lambda job: (job.task, job.seed)):
        split = Split(task, seed)
        for job in sharing:
            module = import_module(f".{_MODULES.get(job.method, 'neural')}", __package__)
            started = time.process_time()
            result = module.run(job, split) | {"cpu_seconds": time.process_time() - started}
            job.save(split.size | result)
            shown = (f"{name}={value:.4g}" for name, value in result.items() if name != "curves")
            print(job.name, *shown, flush=True)


if __name__ == "__main__":
    main()
