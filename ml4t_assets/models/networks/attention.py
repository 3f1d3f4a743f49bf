"""Self-attention (Vaswani et al. 2017) across the names of a date, so that each reads those that are like it."""

from dataclasses import dataclass

from torch import Tensor, nn

from ml4t_assets.models.networks.cross_section import CrossSectionNetwork
from ml4t_assets.models.networks.dropout import Dropout

HEAD_WIDTH = 16


class AttentionModule(nn.Module):
    """A layer for each name alone, attention across the names, and another layer. It knows no order of names."""

    def __init__(self, features: int, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.embed = nn.Sequential(nn.Linear(features, width), nn.ReLU(), Dropout(dropout))
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * heads * HEAD_WIDTH))
        self.merge = nn.Linear(heads * HEAD_WIDTH, width)
        self.mix = nn.Sequential(nn.Linear(width, width), nn.ReLU())
        self.head = nn.Linear(width, 1, bias=False)

    def forward(self, rows: Tensor) -> Tensor:
        names = self.embed(rows)
        query, key, value = self.project(names).view(1, len(rows), 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query, key, value)
        names = names + self.merge(attended[0].transpose(0, 1).flatten(1))
        return self.head(names + self.mix(names)).squeeze(1)


@dataclass(kw_only=True, eq=False)
class Attention(CrossSectionNetwork):
    width: int
    heads: int
    dropout: float

    def body(self, features: int) -> nn.Module:
        return AttentionModule(features, self.width, self.heads, self.dropout)
