"""Holds every model's training on a device to the CPU's, and times DeepFM and FDSM there against plain PyTorch.

It needs only torch, NumPy, numba and safetensors: PYTHONPATH=src python -m benchmarks.cuda [DEVICE]
"""

import sys

import numpy as np
import torch

from benchmarks.plain import PlainDeepFM, PlainFDSM, train_plain
from benchmarks.shapes import DIM, HIDDEN, RATE, SHAPES
from benchmarks.steps import trainer_for
from benchmarks.support import header, row, seconds
from lookalike.core.arrays import chunks
from lookalike.core.names import MODELS

CHECKED_STEPS, TOLERANCE = 3, 0.01


def train(trainer, events, size):
    losses = [trainer.step(rows) for rows in chunks(np.arange(len(events)), size)]
    return float(losses[-1])


def largest_difference(name, device):
    """Between the logits that the same steps lead to on the CPU and on the device."""
    shape, logits = SHAPES["small"], []
    ids, label = shape.rows(CHECKED_STEPS * shape.batch_size)
    for place in ("cpu", device):
        trainer, events = trainer_for(name, shape, ids, label, device=place, mixed_precision=False)
        train(trainer, events, shape.batch_size)
        logits.append(trainer.model.logits(events, np.arange(shape.batch_size)))
    return float(np.abs(logits[0] - logits[1]).max())


def speeds(name, device):
    shape = SHAPES["large"]
    ids, label = shape.rows((2 if device == "cpu" else 200) * shape.batch_size)
    trainer, events = trainer_for(name, shape, ids, label, device=device)
    plain = (
        PlainDeepFM(shape.sizes, DIM, HIDDEN)
        if name == "deepfm"
        else PlainFDSM(shape.sizes, trainer.model.shape.user_fields, trainer.model.settings, 0.0)
    ).to(device)
    fields, target = list(torch.from_numpy(ids[..., None]).to(device)), torch.from_numpy(label).float().to(device)

    def plainly():
        train_plain(plain, fields, target, shape.batch_size, RATE)
        # Reading a weight waits for the device.
        next(plain.parameters())[0, 0].item()

    return [len(label) / seconds(work, 2) for work in (plainly, lambda: train(trainer, events, shape.batch_size))]


def main(device="cuda"):
    differences = {name: largest_difference(name, device) for name in MODELS}
    header("Model", "Largest difference from the CPU's logits")
    for name, difference in differences.items():
        row(name, difference, digits=6)
    header("Model", "Plain PyTorch, rows a second", "Lookalike", "Ratio")
    for name in ("deepfm", "fdsm"):
        plain, ours = speeds(name, device)
        row(name, f"{plain:,.0f}", f"{ours:,.0f}", ours / plain, digits=1)
    if wrong := [name for name, difference in differences.items() if not difference <= TOLERANCE]:
        raise SystemExit(f"On {device}, these differ from the CPU: {', '.join(wrong)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
