"""Writes a small random Mamba block of transformers, an input x and its output y to the .npz file that is named."""

import sys

import numpy as np
import torch
from transformers.models.mamba.modeling_mamba import MambaBlock, MambaConfig

torch.manual_seed(1)
block = MambaBlock(
    MambaConfig(hidden_size=40, state_size=16, num_hidden_layers=1), layer_idx=0
).eval()
with torch.no_grad():
    for weight in block.parameters():
        weight.normal_(std=0.3)
    block.norm.weight += 1
    x = torch.randn(1, 11, 40)
    y = block(x)
np.savez(
    sys.argv[1],
    x=x[0].numpy(),
    y=y[0].numpy(),
    **{name: w.numpy() for name, w in block.state_dict().items()},
)
