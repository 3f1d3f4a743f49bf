"""The `live:` block of a study."""

from typing import Literal

from pydantic import Field, PositiveInt

from ml4t_assets.settings import Settings


class Live(Settings):
    refit_every: PositiveInt | Literal["validation", "never"] = Field(
        "validation",
        description="Bars between refits in the holdout and in daily use. By default, a validation block's.",
    )
    schedule: str = Field("0 23 * * *", description="When the daemon brings the weights up to date, as cron.")
    timezone: str = Field("UTC", description="The schedule's IANA time zone.")
