"""A formula's entry in a study's `features` list."""

from pydantic import ConfigDict, Field, field_validator

from ml4t_assets.features.text.syntax import parse
from ml4t_assets.settings import Settings


class NamedFormula(Settings):
    """A feature written as a formula, such as {name: calm, formula: "-Std($close / Ref($close, 1), 20)"}."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = Field(description="The feature's name, by which models and other formulas read it.")
    formula: str = Field(description="Operators on prices, features, feature files' columns and groups.")

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not name.isidentifier() or len(name) > 80:
            raise ValueError("a formula's name is up to 80 letters, digits and _, and starts with a letter.")
        return name

    @field_validator("formula")
    @classmethod
    def _check_syntax(cls, formula: str) -> str:
        parse(formula)
        return formula
