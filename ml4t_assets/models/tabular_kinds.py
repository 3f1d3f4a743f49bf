"""The settings and table entries of every model that is not a network."""

from typing import Annotated, Literal

from pydantic import Field

from ml4t_assets.models.classes import Classes
from ml4t_assets.models.kind import CheckpointedSettings, ModelKind, ModelSettings
from ml4t_assets.models.learning import Range, Space

Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, le=1)]
Count = Annotated[int, Field(ge=1)]
RANKING_OBJECTIVES = ("lambdarank", "rank_xendcg")


class RidgeSettings(ModelSettings):
    alpha: float = Field(1.0, ge=0)

    def search_space(self) -> Space:
        return {"alpha": Range(low=1, high=1e7, log=True)}


class ElasticNetSettings(ModelSettings):
    alpha_fraction: Share = 0.2
    l1_ratio: Share = 0.5

    def search_space(self) -> Space:
        return {"alpha_fraction": Range(low=0.005, high=0.9, log=True)}


class TunedSettings(ModelSettings):
    inner_blocks: int = Field(2, ge=1, le=20)
    block_dates: Count = 63


class TunedRidgeSettings(TunedSettings):
    alphas: tuple[Positive, ...] = Field((1e2, 1e3, 1e4, 1e5, 1e6, 1e7), min_length=1)


class TunedElasticNetSettings(TunedSettings):
    alpha_fractions: tuple[Share, ...] = Field((0.03, 0.2, 0.5, 0.85), min_length=1)
    l1_ratios: tuple[Share, ...] = Field((0.2, 0.5, 0.8), min_length=1)


class TunedPcrSettings(TunedSettings):
    components: tuple[Count, ...] = Field((1, 2, 3, 5, 10, 20, 40), min_length=1)


class LogisticSettings(ModelSettings):
    classes: Classes = "binary"
    penalty: Literal["none", "l1", "l2"] = "none"
    c: Positive = 1.0

    def search_space(self) -> Space:
        return {} if self.penalty == "none" else {"c": Range(low=1e-5, high=100, log=True)}


class BoostingSettings(CheckpointedSettings):
    """Apart from the number of trees, the defaults are LightGBM's."""

    trees: int = Field(500, ge=1, le=100_000)
    checkpoint_every: Count = 50
    leaves: int = Field(31, ge=2, le=131_072)
    max_depth: Count | None = None
    learning_rate: Share = 0.1
    row_sample: Share = 1.0
    feature_sample: Share = 1.0
    l1: float = Field(0.0, ge=0)
    l2: float = Field(0.0, ge=0)
    min_leaf: Count = 20
    max_bin: int = Field(255, ge=2, le=65_535)

    def length(self) -> int:
        return self.trees

    def search_space(self) -> Space:
        return {
            "leaves": Range(low=7, high=127, log=True),
            "learning_rate": Range(low=0.005, high=0.2, log=True),
            "feature_sample": Range(low=0.05, high=0.8, log=True),
            "min_leaf": Range(low=20, high=2000, log=True),
            "l2": Range(low=1, high=1e4, log=True),
        }


class GbmSettings(BoostingSettings):
    objective: Literal["mse", "mae", "huber", "lambdarank", "rank_xendcg"] = "mse"

    def in_label_units(self) -> bool:
        return self.objective not in RANKING_OBJECTIVES


class GbmClassifierSettings(BoostingSettings):
    classes: Classes = "binary"


class PcaSettings(ModelSettings):
    factors: int = Field(5, ge=1, le=100)

    def search_space(self) -> Space:
        return {"factors": Range(low=1, high=10)}


class IpcaSettings(PcaSettings):
    max_rounds: Count = 10_000
    tolerance: Positive = 1e-6
    ridge: Positive = 1e-6


KINDS: dict[str, ModelKind] = {
    "zero": ModelKind("ml4t_assets.models.baselines", "Zero", ModelSettings, weighs_rows=False),
    "train_mean": ModelKind("ml4t_assets.models.baselines", "TrainMean", ModelSettings, weighs_rows=False),
    "ols": ModelKind("ml4t_assets.models.linear.least_squares", "Ols", ModelSettings),
    "ridge": ModelKind("ml4t_assets.models.linear.least_squares", "Ridge", RidgeSettings),
    "elastic_net": ModelKind("ml4t_assets.models.linear.least_squares", "ElasticNet", ElasticNetSettings),
    "tuned_ridge": ModelKind("ml4t_assets.models.linear.tuned", "TunedRidge", TunedRidgeSettings),
    "tuned_elastic_net": ModelKind(
        "ml4t_assets.models.linear.tuned", "TunedElasticNet", TunedElasticNetSettings
    ),
    "tuned_pcr": ModelKind("ml4t_assets.models.linear.tuned", "TunedPcr", TunedPcrSettings),
    "logistic": ModelKind("ml4t_assets.models.linear.logistic", "Logistic", LogisticSettings),
    "gbm": ModelKind("ml4t_assets.models.trees.gbm", "Gbm", GbmSettings, seeded=True),
    "gbm_classifier": ModelKind(
        "ml4t_assets.models.trees.gbm", "GbmClassifier", GbmClassifierSettings, seeded=True
    ),
    "pca": ModelKind("ml4t_assets.models.latent.pca", "Pca", PcaSettings, weighs_rows=False),
    "ipca": ModelKind("ml4t_assets.models.latent.ipca", "Ipca", IpcaSettings, weighs_rows=False),
}
