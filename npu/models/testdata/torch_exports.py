"""Exports small random PyTorch models with open sizes, a folder each, with PyTorch's own outputs.

usage: torch_exports.py DIR [all]    "all" adds whole architectures, and the slower torch.export path
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


class Net(nn.Module):
    def __init__(self, run, *layers):
        super().__init__()
        self.run, self.layers = run, nn.ModuleList(layers)

    def forward(self, x):
        return self.run(x, *self.layers)


def decoder(x, down, norm, up, mix):
    y = down(F.pad(x, (1, 1, 1, 1), "reflect"))
    y = F.avg_pool2d(F.silu(norm(y)), 3, 2, ceil_mode=True)
    y = F.interpolate(up(y), size=x.shape[2:], mode="bilinear")
    y = F.interpolate(mix(torch.cat([y, x.flip(3)], 1)), scale_factor=2)
    return F.pixel_shuffle(y, 2).roll(3, 2)


def speech(x, conv, lstm, gru):
    y = F.glu(conv(F.pad(x, (2, 0), "replicate")), 1).transpose(1, 2)
    return gru(lstm(y)[0])[0].log_softmax(-1)


def text(ids, embed, encoder, norm):
    padding = ids == 0
    x = embed(ids) + embed((~padding).long().cumsum(1))
    x = encoder(x, src_key_padding_mask=padding)
    q, k = x.view(*ids.shape, 2, -1).transpose(1, 2).chunk(2, -1)
    y = F.scaled_dot_product_attention(q, k, k, is_causal=True)
    y = norm(torch.einsum("bhsd,bhse->bsde", y, q).flatten(2))
    return y[torch.arange(ids.shape[0]), ids.argmax(1)].topk(5)[0]


def editing(x):
    y = x.clone()
    y[:, 1::2] = x[:, :-1:2].tril().repeat(1, 1, 2)[..., 1 : x.shape[2] + 1]
    y[..., -1] += 1
    y = y.masked_fill(x > 1, -2).gather(2, x.argsort(2))
    return torch.stack(y.unbind(1)[::2]).repeat_interleave(2, 0).remainder(1.5)


def small_models():
    image, ids = torch.randn(1, 3, 14, 18), torch.tensor([[5, 9, 3, 0], [2, 7, 0, 0]])
    layers = nn.Conv2d(3, 8, 3), nn.GroupNorm(2, 8), nn.ConvTranspose2d(8, 5, 4, 2, 1)
    yield "decoder", Net(decoder, *layers, nn.Conv2d(8, 4, 1)), image
    layers = nn.Conv1d(6, 8, 3), nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True)
    yield "speech", Net(speech, *layers, nn.GRU(10, 7)), torch.randn(1, 6, 9)
    layers = (
        nn.Embedding(10, 16),
        nn.TransformerEncoderLayer(16, 2, 8, batch_first=True),
    )
    yield "text", Net(text, *layers, nn.LayerNorm(16)), ids
    yield "editing", Net(editing), torch.randn(1, 6, 5)


def architectures():
    import timm
    import transformers

    for name in ["swin_tiny_patch4_window7_224", "mobilevit_xxs", "convnext_atto", "levit_128s"]:  # fmt: skip
        side = 256 if "mobilevit" in name else 224
        yield name, timm.create_model(name), torch.randn(1, 3, side, side), 17, False
    tiny = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}  # fmt: skip
    ids = torch.randint(3, 99, (1, 12))
    for name, x, config in [
        ("llama", ids, {"num_key_value_heads": 1, "use_cache": False}),
        ("deberta-v2", ids, {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["c2p", "p2c"]}),
        ("mpnet", ids, {}),
        ("clip_text_model", ids, {}),
        ("dinov2", torch.randn(1, 3, 42, 56), {}),
        ("wavlm", torch.randn(1, 2000), {"conv_dim": [8] * 7}),
    ]:  # fmt: skip
        model = transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(name, **tiny, **config)
        )
        yield name, Net(lambda x, model: model(x)[0], model), x, 23, True


def export(name, model, x, opset, dynamo):
    folder = Path(sys.argv[1]) / f"{name}-opset{opset}"
    folder.mkdir()
    open_batch = {"x": {0: "batch"}} if len(x) == 1 and not dynamo else None
    torch.onnx.export(
        model.eval(), (x,), folder / "model.onnx", input_names=["x"], output_names=["y"],
        opset_version=opset, dynamo=dynamo, dynamic_axes=open_batch, verbose=False,
    )  # fmt: skip
    np.savez(folder / "input.npz", x=x.numpy())
    np.savez(folder / "expected.npz", y=model(x).detach().numpy())


warnings.simplefilter("ignore")
torch.manual_seed(1)
torch.set_num_threads(1)
for case in small_models():
    export(*case, 14, False)
    if "all" in sys.argv[2:]:
        export(*case, 23, True)
if "all" in sys.argv[2:]:
    for case in architectures():
        export(*case)
