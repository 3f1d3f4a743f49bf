"""An LSTM over a window of one symbol's rows."""

from dataclasses import dataclass

from torch import nn

from ml4t_assets.models.networks.lstm_module import LSTMModule
from ml4t_assets.models.networks.sequence import SequenceNetwork


@dataclass(kw_only=True, eq=False)
class LSTM(SequenceNetwork):
    width: int
    layers: int
    dropout: float

    def build(self, features: int) -> nn.Module:
        return LSTMModule(features, self.width, self.layers, self.dropout)

    def rows_at_once(self, features: int) -> int:
        # Past 32 MB, glibc maps the layer's workspace afresh for every call, which nearly doubles its time.
        return max(64, 2**19 // (self.lookback * max(features, self.width)))
