"""Which instrument a study file asks for."""

from typing import TYPE_CHECKING, Any

from ml4t_assets.instruments.protocol import Instrument
from ml4t_assets.instruments.shares import Shares
from ml4t_assets.instruments.straddles import instrument as straddles

if TYPE_CHECKING:
    from ml4t_assets.study.spec import StudySpec


def instrument_of(spec: "StudySpec") -> Instrument:
    """Straddles if the study names option chains, and otherwise shares."""
    if spec.options is None:
        return Shares()
    return straddles.ShortStraddles(spec.options.rules(), spec.options.terms(), spec.options.sweep())


def with_defaults(study: Any) -> Any:
    """A study file as parsed, with its instrument's defaults for what it leaves out."""
    has_options = isinstance(study, dict) and study.get("options") is not None
    return straddles.with_defaults(study) if has_options else study
