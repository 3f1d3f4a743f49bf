from .attention import Attention
from .bar_lstm import BarLSTM
from .base import Network
from .cae import ConditionalAutoencoder
from .lstm import LSTM
from .nbeats import NBeats
from .nlinear import NLinear
from .patchtst import PatchTST
from .sae import SupervisedAutoencoder
from .sdf import DiscountFactor
from .sequence import SequenceNetwork
from .tabm import TabM
from .tabular import TabularNetwork
from .tcn import TCN
from .tsmixer import TSMixer

__all__ = [
    "LSTM",
    "TCN",
    "Attention",
    "BarLSTM",
    "ConditionalAutoencoder",
    "DiscountFactor",
    "NBeats",
    "NLinear",
    "Network",
    "PatchTST",
    "SequenceNetwork",
    "SupervisedAutoencoder",
    "TSMixer",
    "TabM",
    "TabularNetwork",
]
