from .cluster import Cluster
from .gpu import Gpu
from .journal import Journal
from .registry import Registry
from .store import ArtifactStore, Contents, Ref
from .workspace import Workspace

__all__ = ["ArtifactStore", "Cluster", "Contents", "Gpu", "Journal", "Ref", "Registry", "Workspace"]
