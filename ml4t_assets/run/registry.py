"""The registry's tables and views, and how the journal and the manifests fill them."""

from collections.abc import Iterator, Mapping
from typing import Any

from ml4t_assets.engine.events import PopulationDeclared, Published, events_of
from ml4t_assets.engine.history import current
from ml4t_resources.errors import DamagedError
from ml4t_resources.registry import Files, FileView, Registry, Table, Whole
from ml4t_resources.store import Ref
from ml4t_resources.workspace import Workspace

_STUDY = {"VARCHAR": "study data_class", "BOOLEAN": "current"}
_BACKTEST = Table.of(
    "study backtest_hash split",
    {"VARCHAR": "backtest_hash prediction_hash label split stage strategy spec"},
    {"DOUBLE": "sharpe total_return max_drawdown turnover", "BOOLEAN": "solvent"},
    {"DOUBLE": "cagr volatility sortino calmar trading_cost impact_cost borrow_cost financing_cost"},
    {"BIGINT": "drawdown_bars n_days stale_exits untraded cut_dates overlay_exits"},
    {"DOUBLE": "information_ratio tracking_error active_return gross_sharpe gross_cagr interest"},
    {"BIGINT": "capped", "VARCHAR": "marks_hash"},
    _STUDY,
)
TABLES = {
    "folds": Table.of(
        "study label sample split fold train_start train_end val_start val_end train_rows val_rows",
        {
            "VARCHAR": "label sample split",
            "BIGINT": "fold",
            "DATE": "train_start train_end val_start val_end",
        },
        {"BIGINT": "train_rows purged_rows val_rows scored_rows"},
        _STUDY,
    ),
    "training_runs": Table.of(
        "study config training_hash",
        {"VARCHAR": "training_hash label family config sample split device code_version spec"},
        _STUDY,
    ),
    "prediction_sets": Table.of(
        "study config prediction_hash",
        {"VARCHAR": "prediction_hash training_hash label family config", "BIGINT": "checkpoint"},
        {"VARCHAR": "sample split eligibility", "BOOLEAN": "complete", "BIGINT": "n_rows"},
        {"DOUBLE": "ic_daily_mean ic_t_hac ic_low ic_high", "BIGINT": "ic_n_days ic_n_undefined"},
        {
            "BOOLEAN": "full_coverage",
            "DOUBLE": "ic_mean ic_std ic_t pct_positive r2_zero r2_mean auc log_loss",
        },
        {"BIGINT[]": "folds", "DOUBLE[]": "fold_ic"},
        _STUDY,
    ),
    "populations": Table.of(
        "name population_hash prediction_hash",
        {"VARCHAR": "name population_hash supersedes prediction_hash study", "BOOLEAN": "current"},
    ),
    "backtests": _BACKTEST,
    "benchmarks": _BACKTEST,
    "selections": Table.of(
        "study assessment_hash",
        {
            "VARCHAR": "backtest_hash holdout_backtest_hash",
            "BIGINT": "n_candidates n_trials holdout_attempts",
        },
        {
            "DOUBLE": "deflated_sharpe pbo validation_sharpe holdout_sharpe",
            "VARCHAR": "outcome verdict assessment_hash",
        },
        {"BIGINT": "n_ideas", "DOUBLE": "information_ratio holdout_information_ratio probability"},
        _STUDY,
    ),
    "causal_results": Table.of(
        "study causal_hash",
        {"VARCHAR": "causal_hash treatment outcome", "VARCHAR[]": "confounders", "BIGINT": "n_obs n_days"},
        {"DOUBLE": "effect se_hac t p_hac p_placebo low high naive_slope unmoved_share", "BIGINT": "freedom"},
        _STUDY,
    ),
    # Where each fold of a prediction set is stored. Only the `predictions` view needs it.
    "parts": Table.of(
        "prediction_hash forecasts_hash",
        {"VARCHAR": "prediction_hash keys_hash forecasts_hash", "BIGINT": "slot shift"},
    ),
}


_EVERY_BACKTEST = (
    "(SELECT backtest_hash, marks_hash FROM backtests UNION SELECT backtest_hash, marks_hash FROM benchmarks)"
)
_NAV = {"nav": "DOUBLE", "net_return": "DOUBLE"}
_TRADE = {"symbol": "VARCHAR", "price": "DOUBLE", "value": "DOUBLE", "cost": "DOUBLE"}
# Backtests of workspace format 1 have no marks, and their trades neither shares nor units.
_MARKED = "marks_hash IS NOT NULL"


def _backtest_files(name: str, columns: Mapping[str, str], which: str = "true") -> Files:
    hashes = f"SELECT backtest_hash FROM {_EVERY_BACKTEST} WHERE {which}"
    return Files("backtest", f"{name}.parquet", hashes, {"timestamp": "DATE", **columns})


def _of_backtests(name: str, columns: Mapping[str, str]) -> FileView:
    sql = f"SELECT hash AS backtest_hash, timestamp, {', '.join(columns)} FROM {{files}}"
    return FileView(sql, {"files": _backtest_files(name, columns)})


_KEYS = {"fold": "INTEGER", "timestamp": "DATE", "symbol": "VARCHAR", "actual": "DOUBLE"}
VIEWS = {
    "predictions": FileView(
        """
        SELECT made.prediction_hash, key.fold, key.timestamp, key.symbol, made.prediction, key.actual
        FROM (
            SELECT part.prediction_hash, part.keys_hash, file.position + part.shift AS position, file.prediction
            FROM parts AS part
            JOIN {forecasts} AS file ON file.hash = part.forecasts_hash AND file.slot = part.slot
        ) AS made
        -- An inner join may be reordered into one that pairs every forecast with every key.
        LEFT JOIN {keys} AS key ON key.hash = made.keys_hash AND key.position = made.position
        """,
        {
            "forecasts": Files(
                "forecasts",
                "forecasts.parquet",
                "SELECT forecasts_hash FROM parts",
                {"slot": "SMALLINT", "prediction": "FLOAT"},
            ),
            "keys": Files("keys", "keys.parquet", "SELECT keys_hash FROM parts", _KEYS),
        },
    ),
    "nav": _of_backtests("nav", _NAV),
    "weights": _of_backtests("weights", {"symbol": "VARCHAR", "weight": "DOUBLE"}),
    "trades": FileView(
        """
        SELECT hash AS backtest_hash, timestamp, symbol, price, value, cost, shares FROM {marked}
        UNION ALL SELECT hash, timestamp, symbol, price, value, cost, value / nullif(price, 0) FROM {unmarked}
        """,
        {
            "marked": _backtest_files("trades", _TRADE | {"shares": "DOUBLE"}, _MARKED),
            "unmarked": _backtest_files("trades", _TRADE, f"NOT ({_MARKED})"),
        },
    ),
    # Each trade leaves a position that stands on every close until the name's next trade.
    "positions": FileView(
        f"""
        WITH spells AS (
            SELECT hash, symbol, units, timestamp AS since,
                lead(timestamp) OVER (PARTITION BY hash, symbol ORDER BY position) AS until
            FROM {{trades}}
        ), days AS (
            SELECT spells.hash, symbol, units,
                unnest(range(since, coalesce(until, last + 1), INTERVAL 1 DAY))::DATE AS day
            FROM spells JOIN (SELECT hash, max(timestamp) AS last FROM {{nav}} GROUP BY hash) AS ends USING (hash)
            WHERE units <> 0 AND isfinite(units)
        )
        SELECT days.hash AS backtest_hash, day AS timestamp, days.symbol, units * mark.price / close.nav AS weight
        FROM days
        JOIN {{nav}} AS close ON close.hash = days.hash AND close.timestamp = day AND close.nav > 0
        JOIN {_EVERY_BACKTEST} AS run ON run.backtest_hash = days.hash
        -- An inner join may be reordered into one that pairs every backtest with every mark.
        LEFT JOIN {{marks}} AS mark ON mark.hash = run.marks_hash AND mark.timestamp = day AND mark.symbol = days.symbol
        """,
        {
            "trades": _backtest_files("trades", {"symbol": "VARCHAR", "units": "DOUBLE"}, _MARKED),
            "nav": _backtest_files("nav", _NAV, _MARKED),
            "marks": Files(
                "marks",
                "marks.parquet",
                f"SELECT marks_hash FROM {_EVERY_BACKTEST} WHERE {_MARKED}",
                {"timestamp": "DATE", "symbol": "VARCHAR", "price": "DOUBLE"},
            ),
        },
    ),
}


def registry_of(workspace: Workspace) -> Registry:
    checked = {"prediction_sets": Whole("complete", "predictions", "prediction_hash")}
    return Registry(workspace, TABLES, VIEWS, lambda: _rows(workspace), lambda: _version(workspace), checked)


def _version(workspace: Workspace) -> str:
    """It moves with every event but a run that retires nothing."""
    entries = workspace.journal.entries()
    telling = [entry["time"] for entry in entries if entry["event"] != "run" or entry["retires"]]
    return f"{len(telling)} {telling[-1:]}"


def _rows(workspace: Workspace) -> Iterator[tuple[str, dict[str, Any]]]:
    """Of rows with one key the last counts, so the current ones come last."""
    journal = workspace.journal
    standing = list(current(journal).values())
    replaced = {_row_key(entry): entry for entry in events_of(journal, Published)}
    for entry in standing:
        replaced.pop(_row_key(entry), None)
    for is_current, entries in ((False, replaced.values()), (True, standing)):
        for entry in entries:
            try:
                tables = workspace.store.manifest(Ref(*entry["ref"])).facts.get("rows", {})
            except DamagedError:
                continue
            context = {**entry["columns"], "study": entry["study"], "current": is_current}
            yield from ((table, row | context) for table, rows in tables.items() for row in rows)
    populations = {(entry["study"], *entry["ref"]) for entry in standing}
    declared = events_of(journal, PopulationDeclared)
    latest = {event["series"]: event for event in declared}
    for event in declared:
        stands = event.get("named") or (event["study"], "population", event["hash"]) in populations
        shared = {"name": event["name"], "population_hash": event["hash"], "supersedes": event["supersedes"]}
        state = {"study": event["study"], "current": latest[event["series"]] is event and stands}
        yield from (("populations", shared | state | {"prediction_hash": each}) for each in event["members"])


def _row_key(event: Published) -> str:
    return str([event["study"], *event["ref"], event["columns"]])
