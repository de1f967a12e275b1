"""Writes a small random Mamba block of transformers, an input x and its output y to the .npz file that is named."""

import sys

import numpy as np
import torch
from transformers.models.mamba.configuration_mamba import MambaConfig
from transformers.models.mamba.modeling_mamba import MambaBlock

torch.manual_seed(1)
config = MambaConfig(hidden_size=40, state_size=16, num_hidden_layers=1)
block = MambaBlock(config, layer_idx=0).eval()  # type: ignore[no-untyped-call]
with torch.no_grad():
    for weight in block.parameters():
        weight.normal_(std=0.3)
    block.norm.weight.add_(1)
    x = torch.randn(1, 11, 40)
    y = block(x)
np.savez(
    sys.argv[1],
    x=x[0].numpy(),
    y=y[0].numpy(),
    **{name: w.numpy() for name, w in block.state_dict().items()},
)
