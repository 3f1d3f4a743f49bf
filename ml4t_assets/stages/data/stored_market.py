"""A snapshot's market as matrices on disk, which load in a fraction of the time that settling its prices takes."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, get_type_hints

import numpy as np
from pydantic import TypeAdapter

from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.market.bars import Market
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_resources.store import Contents


@dataclass(eq=False)
class StoredMarket(Artifact):
    """A file for each of the market's arrays. Its other fields are the facts."""

    kind: ClassVar[str] = "market"
    is_data: ClassVar[bool] = True

    snapshot: Snapshot

    def identity(self) -> Any:
        snapshot = self.snapshot
        return [
            snapshot.identity()["prices"],
            snapshot.study.instrument.screens_prices,
            code_version(Snapshot.__module__),
        ]

    def build(self, folder: Path) -> Contents:
        parts = {each.name: getattr(self.snapshot.market, each.name) for each in fields(Market)}
        for name in [name for name, part in parts.items() if isinstance(part, np.ndarray)]:
            np.save(folder / f"{name}.npy", parts.pop(name))
        return Contents({name: part for name, part in parts.items() if part is not None})

    def load(self) -> Market | None:
        """The market, if it is stored. Its matrices are read as they are used."""
        if not (stored := self.find()):
            return None
        types = get_type_hints(Market)
        others = {name: TypeAdapter(types[name]).validate_python(part) for name, part in stored.facts.items()}
        arrays: dict[str, Any] = {
            Path(name).stem: np.asarray(np.load(stored.folder / name, mmap_mode="c")) for name in stored.files
        }
        return Market(**arrays, **others)
