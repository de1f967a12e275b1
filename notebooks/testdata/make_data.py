"""Writes the files in notebooks/data: what NumPy, PyTorch and onnxruntime give the tutorials to check."""

from collections import OrderedDict
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import nn

DATA = Path(__file__).parent.parent / "data"
rng = np.random.default_rng(0)


def write_attention():
    x, wq, wk, wv = (
        rng.standard_normal(shape).astype(np.float32)
        for shape in [(48, 64), (64, 32), (64, 32), (64, 32)]
    )
    wq, wk, wv = wq / 8, wk / 8, wv / 8
    q, k, v = (x.astype(np.float64) @ w for w in (wq, wk, wv))
    scores = np.where(np.tri(48, dtype=bool), q @ k.T / np.sqrt(32), -np.inf)
    e = np.exp(scores - scores.max(-1, keepdims=True))
    y = e / e.sum(-1, keepdims=True) @ v
    np.savez(DATA / "attention.npz", x=x, wq=wq, wk=wk, wv=wv, y=y)


# Each segment of a display is a box: top, left, height and width.
SEGMENTS = {
    "a": (0, 0, 1, 7),
    "b": (0, 6, 6, 1),
    "c": (5, 6, 6, 1),
    "d": (10, 0, 1, 7),
    "e": (5, 0, 6, 1),
    "f": (0, 0, 6, 1),
    "g": (5, 0, 1, 7),
}
LIT = "abcdef bc abdeg abcdg bcfg acdfg acdefg abc abcdefg abcdfg"


def draw(count):
    """Returns 16x16 pictures of seven-segment digits, moved, faded and noisy."""
    labels = rng.integers(10, size=count)
    pictures = rng.normal(70, 36, (count, 1, 16, 16))
    for picture, label in zip(pictures, labels, strict=True):
        y, x = rng.integers(6), rng.integers(10)
        for name in LIT.split()[label]:
            top, left, height, width = SEGMENTS[name]
            rows, columns = y + top, x + left
            picture[0, rows : rows + height, columns : columns + width] += rng.uniform(
                45, 110
            )
    return pictures.clip(0, 255).astype(np.uint8), labels


def scaled(pixels):
    return pixels.astype(np.float32) / 255


def train(steps=600, batch=64):
    torch.manual_seed(0)
    layers = OrderedDict()
    for i, (before, after) in enumerate([(1, 16), (16, 32), (32, 32)], 1):
        layers[f"conv{i}"] = nn.Conv2d(before, after, 3, padding=1)
        layers[f"norm{i}"] = nn.BatchNorm2d(after)
        layers[f"relu{i}"] = nn.ReLU()
        if i > 1:
            layers[f"pool{i}"] = nn.MaxPool2d(2)
    layers.update(flat=nn.Flatten(), hidden=nn.Linear(512, 48), act=nn.GELU())
    net = nn.Sequential(OrderedDict(layers, head=nn.Linear(48, 10)))
    optimizer = torch.optim.Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    for _ in range(steps):
        pixels, labels = draw(batch)
        optimizer.zero_grad()
        logits = net(torch.tensor(scaled(pixels)))
        nn.functional.cross_entropy(logits, torch.tensor(labels)).backward()
        optimizer.step()
        schedule.step()
    return net.eval()


def write_digits():
    (pixels, labels), (calibration, _) = draw(500), draw(128)
    image, model = scaled(pixels[:1]), str(DATA / "digits.onnx")
    torch.onnx.export(
        train(),
        torch.tensor(image),
        model,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}},
        dynamo=False,
    )
    (logits,) = onnxruntime.InferenceSession(model).run(None, {"image": image})
    np.savez(DATA / "digits-input.npz", image=image)
    np.savez(DATA / "digits-expected.npz", logits=logits)
    np.savez(DATA / "digits.npz", pixels=pixels, labels=labels, calibration=calibration)


write_attention()
write_digits()
