from .assets import assets_of
from .registry import registry_of
from .resolved import ResolvedStudy
from .run import Run

__all__ = ["ResolvedStudy", "Run", "assets_of", "registry_of"]
