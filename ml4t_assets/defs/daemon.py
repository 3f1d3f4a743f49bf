"""Dagster's daemon, which here starts a backfill within a second. No setting shortens its half minute."""

from dagster._daemon import cli, controller

if __name__ == "__main__":
    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 1
    cli.main()
