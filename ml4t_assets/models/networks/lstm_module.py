"""A stacked LSTM (Hochreiter and Schmidhuber 1997) with a linear head on its last state."""

from torch import Tensor, nn

from ml4t_assets.models.networks.dropout import Dropout


class LSTMModule(nn.Module):
    """`nn.LSTM(num_layers=layers, dropout=dropout)` a layer at a time, to use the cheap dropout."""

    def __init__(self, features: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.LSTM(width if layer else features, width) for layer in range(layers))
        self.dropout = Dropout(dropout)
        self.head = nn.Linear(width, 1)

    def forward(self, windows: Tensor) -> Tensor:
        states = windows.transpose(0, 1)
        for depth, layer in enumerate(self.layers):
            states, _ = layer(self.dropout(states) if depth else states)
        return self.head(states[-1]).squeeze(1)
