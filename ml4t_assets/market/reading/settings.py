"""The settings that say how to read a file whose own header and values leave it open."""

from typing import Literal

from pydantic import ConfigDict, Field, NonNegativeInt

from ml4t_assets.settings import Settings


class Layout(Settings):
    """How to read an ambiguous file. Most files need none of it, and an error names the setting to give."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    columns: dict[str, NonNegativeInt | str | None] = Field(
        default={},
        description="Our column name -> the file's header, its position from 0, or null to go without.",
    )
    date_format: str | None = Field(default=None, description="A strftime pattern, such as %d/%m/%Y.")
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    symbol: str | None = Field(
        default=None, min_length=1, description="The symbol of a file that names none."
    )
    sheet: str | None = Field(
        default=None, description="The Excel sheet to read, or words of the title of one of a file's tables."
    )
    adjusted: bool | None = Field(
        default=None, description="Whether the close already reflects the splits and dividends beside it."
    )


class FeatureLayout(Layout):
    """How to read a feature file. One that is dated only by its periods needs the delay until publication."""

    lag: int = Field(0, ge=0, le=10_000, description="Bars from a row's timestamp until it may be used.")


def how_to_set(name: str, value: str) -> str:
    """A setting as a study and as the command line spell it, for an error message."""
    return f'`{name}: "{value}"` (--{name.replace("_", "-")} "{value}")'


def how_to_map(**columns: str | int) -> str:
    """The `columns` setting as a study and as the command line spell it, for an error message."""
    in_study = ", ".join(f"{name}: {header}" for name, header in columns.items())
    option = ",".join(f"{name}={header}" for name, header in columns.items())
    return f'`columns: {{{in_study}}}` (--columns "{option}")'
