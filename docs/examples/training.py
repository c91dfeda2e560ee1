"""The command line and the training loop that the examples share."""

import argparse
import functools
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

import text2array_jax as t2a

#: From a model and a batch to the loss of each cell, and the mask or weights of those that count.
LossFn = Callable[[Any, t2a.Arrays], tuple[jax.Array, jax.Array]]


def command_line(
    description: str | None, data: str, *, steps: int, max_shapes: int | None = None
) -> argparse.ArgumentParser:
    """The options of every example. ``data`` says what its paths are."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("paths", nargs="*", type=Path, help=f"{data} (default: synthetic data)")
    parser.add_argument(
        "--steps", type=int, default=steps, help=f"give fewer to run briefly (default: {steps})"
    )
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the batch order")
    if max_shapes:
        parser.add_argument(
            "--max-shapes", type=int, default=max_shapes, help="more pad less, fewer compile less"
        )
    return parser


def adamw(model: nnx.Module, peak_rate: float, steps: int) -> nnx.Optimizer[Any]:
    """AdamW, with a rate that rises over the first twentieth of the steps and then falls to 0."""
    rate = optax.warmup_cosine_decay_schedule(0.0, peak_rate, steps // 20, steps)
    update = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate, weight_decay=0.01))
    return nnx.Optimizer(model, update, wrt=nnx.Param)


@nnx.jit(static_argnums=0)
def train_step(
    loss_fn: LossFn, model: nnx.Module, optimizer: nnx.Optimizer[Any], batch: t2a.Arrays
) -> jax.Array:
    loss, gradients = nnx.value_and_grad(lambda m: t2a.masked_mean(*loss_fn(m, batch)))(model)
    optimizer.update(model, gradients)
    return loss


def train(
    loss_fn: LossFn,
    model: nnx.Module,
    optimizer: nnx.Optimizer[Any],
    loader: t2a.DataLoader,
    steps: int,
    after_step: Callable[[int], object] | None = None,
) -> list[float]:
    """Train, epoch after epoch, until the optimizer has taken ``steps``. Return each loss."""
    taken = int(optimizer.step[...])
    losses = []
    model.train()
    for step, batch in enumerate(loader.steps(max(steps - taken, 0)), taken + 1):
        losses.append(float(train_step(loss_fn, model, optimizer, batch)))
        if step % 100 == 0 or step == steps:
            print(f"step {step}: training loss {statistics.fmean(losses[-100:]):.3f}", flush=True)
        if after_step:
            after_step(step)
    model.eval()
    return losses


@nnx.jit(static_argnums=0)
def eval_step(loss_fn: LossFn, model: nnx.Module, batch: t2a.Arrays) -> tuple[jax.Array, jax.Array]:
    return loss_fn(model, batch)


def held_out_loss(loss_fn: LossFn, model: nnx.Module, test: t2a.DataLoader) -> float:
    """The mean loss over all the tokens of ``test``."""
    rows = test.collect(functools.partial(eval_step, loss_fn, model))
    losses, weights = map(np.concatenate, zip(*rows, strict=True))
    return float(t2a.masked_mean(losses, weights))
