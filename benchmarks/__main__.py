"""Each kernel beside its peers. It exits with 1 if a case fails or its answers differ, not if it is slow."""

import argparse
import sys
from pathlib import Path
from typing import get_args

from benchmarks.case import Size
from benchmarks.results import OUT, Results
from benchmarks.runner import measured_apart, render, verdict

MODULES = (
    "optimiser",
    "alpha158",
    "ideas",
    "rank_ic",
    "linear",
    "gbm",
    "ipca",
    "backtests",
    "features",
    "networks",
    "walk_forward",
    "shapes",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(MODULES)}; default all")
    parser.add_argument("--size", choices=get_args(Size), default="small")
    parser.add_argument("--repeats", type=int, default=7, help="at most; slow work is repeated less")
    parser.add_argument("--out", type=Path, default=OUT)
    options = parser.parse_args()
    if unknown := set(options.names) - set(MODULES):
        parser.error(f"there is no benchmark {min(unknown)}. Choose from {', '.join(MODULES)}.")
    results, sound = Results(options.out, f"kernels-{options.size}", render), True
    for name in options.names or MODULES:
        results.forget(name)
        log = options.out / f"{name}.log"
        for row in measured_apart(f"benchmarks.{name}", options.size, options.repeats, log):
            results.add(name, row)
            print(f"{row['work']}, {row['shape']}: {verdict(row)}", file=sys.stderr)
            sound &= row.get("agrees", False)
    results.show()
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main())
