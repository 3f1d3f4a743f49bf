"""Dagster's daemon, which here starts a backfill at once. No setting shortens its half minute."""

from dagster._daemon import cli, controller

from ml4t_assets.defs.launcher import prepare_to_launch

if __name__ == "__main__":
    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 0.3  # type: ignore[assignment]
    prepare_to_launch()
    cli.main()
