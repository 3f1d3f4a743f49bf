"""Qlib and ml4t-assets on the same price file, split and label: time, memory, rank IC and net Sharpe."""

import argparse
import shutil
import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

import polars as pl

from benchmarks.case import DATA
from benchmarks.results import OUT, Results, Row, memory, seconds, table
from benchmarks.versus_qlib.judge import Judge
from benchmarks.versus_qlib.sides import OurSide, Outcome, QlibSide
from ml4t_assets.market.bars import Market
from ml4t_assets.market.reading import load_prices
from ml4t_assets.stages.data.sources import content_hash

PUBLISHED, TUNED, EQUAL = "Qlib, published", "Qlib, tuned", "Ours, equal work"
DEFAULTS, REFITTED = "Ours, defaults", "Ours, defaults, refitted"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.versus_qlib", description=__doc__)
    parser.add_argument("prices", nargs="*", type=Path, default=[DATA / "etfs.parquet", DATA / "us_equities"])
    parser.add_argument("--horizon", type=int, default=5)
    parser.add_argument("--names", type=int, help="keep only the first so many symbols")
    parser.add_argument(
        "--refit", action="store_true", help="also select by Sharpe and refit, as a study does"
    )
    parser.add_argument("--fresh", action="store_true", help="run Qlib again even if its results are kept")
    parser.add_argument("--out", type=Path, default=OUT)
    options = parser.parse_args()
    if missing := [path for path in options.prices if not path.exists()]:
        parser.error(
            f"there is no {missing[0]}. Name a price file, or set ML4T_DATA to the folder that has it."
        )
    results = Results(options.out, "qlib", render)
    for path in options.prices:
        group, rows = head_to_head(path.resolve(), options)
        results.forget(group)
        for row in rows:
            results.add(group, row)
    results.show()


def head_to_head(path: Path, options: argparse.Namespace) -> tuple[str, list[Row]]:
    prices = load_prices(path).table
    if options.names:
        prices = prices.filter(pl.col("symbol").rank("dense") <= options.names)
    folder = options.out.resolve() / "qlib" / f"{path.stem}-{options.horizon}-{content_hash(prices)[:12]}"
    if options.fresh:
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    judge = Judge(Market.from_prices(prices), options.horizon)
    group = f"{path.stem}, {len(judge.market.symbols):,} names, {options.horizon} bars ahead"
    if options.names:
        prices.write_parquet(path := folder / "prices.parquet")
    qlib, ours = QlibSide(judge, folder), OurSide(judge, folder, path)
    facts, scores = {}, {}

    def run(side: str, work: Callable[[], Outcome]) -> None:
        outcome = work()
        chosen = judge.choose(outcome.candidates)
        facts[side] = outcome.facts | {"chosen": chosen, "sets": len(outcome.candidates)}
        scores[side] = outcome.candidates[chosen]
        print(f"{group}: {side}, {seconds(outcome.facts['timing']['median'])}", file=sys.stderr)

    run(PUBLISHED, qlib.published)
    # Before the equal work, which then finds its kernels compiled.
    run(DEFAULTS, ours.defaults)
    run(EQUAL, lambda: ours.equal_work(facts[PUBLISHED]["trees_grown"]))
    run(TUNED, lambda: qlib.tuned(facts[DEFAULTS]["settings"]))
    if options.refit:
        run(REFITTED, ours.as_shipped)
    tested = judge.test(scores, baselines=[PUBLISHED, TUNED])
    return group, [{"side": side, **facts[side], **tested[side]} for side in sorted(scores)]


def render(rows: Sequence[Row]) -> str:
    header = ["Side", "Features", "Chosen on validation", "Time", "CPU", "Peak memory", "Test rank IC (t)"]
    header += ["Less Qlib's published", "Less Qlib's tuned", "Net Sharpe, long / long-short"]
    pages = []
    for group, each in groupby(rows, lambda row: row["group"]):
        sides = {row["side"]: row for row in each}
        if EQUAL in sides and PUBLISHED in sides:
            pages.append(
                f"## {group}\n\n{table(header, map(_cells, sides.values()))}\n{_equal_work(sides)}\n"
            )
    return "\n".join(pages)


def _cells(row: Row) -> list[str]:
    timing, paired = row["timing"], row["paired"]
    return [
        row["side"],
        str(row.get("features", "")),
        row["chosen"] + (f" (of {row['sets']})" if row["sets"] > 1 else ""),
        seconds(timing["median"]) + (", an earlier run" if row.get("reused") else ""),
        seconds(timing["cpu_seconds"]),
        memory(timing),
        f"{row['ic']:.4f} ({row['ic_t']:.1f})",
        *(
            "{difference:+.4f} ({low:+.4f} to {high:+.4f})".format(**paired[name]) if name in paired else ""
            for name in (PUBLISHED, TUNED)
        ),
        f"{row['sharpe_long']:.2f} / {row['sharpe_long_short']:.2f}",
    ]


def _equal_work(sides: dict[str, Row]) -> str:
    qlib, ours, theirs = sides[PUBLISHED], sides[EQUAL]["timing"], sides[PUBLISHED]["timing"]
    stages = ", ".join(f"{name} {seconds(value)}" for name, value in qlib["stages"].items())
    return (
        f"Equal work: {theirs['median'] / ours['median']:.1f}× as fast (goal 5×), in "
        f"{ours['peak_bytes'] / theirs['peak_bytes']:.0%} of the memory (goal 50%). Qlib: {stages}; it grew "
        f"{qlib['trees_grown']} trees, kept {qlib['trees_kept']}, and puts its rank IC at {qlib['own_rank_ic']:.4f}."
    )


if __name__ == "__main__":
    main()
