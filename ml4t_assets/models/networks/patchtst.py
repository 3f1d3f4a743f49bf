"""PatchTST (Nie, Nguyen, Sinthong and Kalagnanam 2023): one transformer over the patches of each feature."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ml4t_assets.models.networks.dropout import Dropout
from ml4t_assets.models.networks.sequence import SequenceNetwork

VARIANCE_FLOOR = 1e-5
# The most sequences that CUDA's fused attention takes in one call. Each feature of each row is a sequence.
ATTENTION_BATCH = 65_535


class EncoderLayer(nn.Module):
    """Self-attention and a GELU feed-forward, each added to its input and then normalised."""

    def __init__(self, width: int, heads: int, feed_forward: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Sequential(nn.Linear(width, width), Dropout(dropout))
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, feed_forward),
            nn.GELU(),
            Dropout(dropout),
            nn.Linear(feed_forward, width),
            Dropout(dropout),
        )
        self.output_norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        if len(tokens) > ATTENTION_BATCH:
            return torch.cat([self(part) for part in tokens.split(ATTENTION_BATCH)])
        query, key, value = self.project(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query, key, value)
        tokens = self.attention_norm(tokens + self.merge(attended.transpose(1, 2).flatten(2)))
        return self.output_norm(tokens + self.feed_forward(tokens))


class PatchTSTModule(nn.Module):
    """Each feature's window is standardised, encoded to one number and given back its level and scale."""

    def __init__(self, model: "PatchTST", features: int) -> None:
        super().__init__()
        self.patch, self.stride, patches = model.patching()
        self.embed = nn.Linear(self.patch, model.width)
        self.position = nn.Parameter(torch.empty(patches, model.width).uniform_(-0.02, 0.02))
        self.encoder = nn.Sequential(Dropout(model.dropout))
        for _ in range(model.layers):
            self.encoder.append(EncoderLayer(model.width, model.heads, model.feed_forward, model.dropout))
        self.over_patches = nn.Linear(patches * model.width, 1)
        self.over_features = nn.Linear(features, 1)

    def forward(self, windows: Tensor) -> Tensor:
        series = windows.transpose(1, 2).flatten(0, 1)
        variance, level = torch.var_mean(series, 1, correction=0, keepdim=True)
        scale = (variance + VARIANCE_FLOOR).sqrt()
        series = (series - level) / scale
        # Repeating the last value for one more stride puts the newest bars in a patch at any lookback.
        padded = torch.cat([series, series[:, -1:].expand(-1, self.stride)], 1)
        tokens = self.encoder(self.embed(padded.unfold(1, self.patch, self.stride)) + self.position)
        by_feature = self.over_patches(tokens.flatten(1)) * scale + level
        return self.over_features(by_feature.view(len(windows), -1)).squeeze(1)


@dataclass(kw_only=True, eq=False)
class PatchTST(SequenceNetwork):
    width: int
    layers: int
    heads: int
    feed_forward: int
    patch: int
    stride: int
    dropout: float

    def patching(self) -> tuple[int, int, int]:
        """The length, stride and number of the patches. None is longer than the window."""
        patch = min(self.patch, self.lookback)
        stride = min(self.stride, patch)
        return patch, stride, (self.lookback - patch) // stride + 2

    def build(self, features: int) -> nn.Module:
        return PatchTSTModule(self, features)

    def rows_at_once(self, features: int) -> int:
        return max(1, 2**21 // (features * self.patching()[2] * self.feed_forward))
