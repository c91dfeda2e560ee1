"""Orbax saves and restores a DataLoader beside the parameters."""

import os
import signal
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import text2array_jax as t2a
from tests.integrations.support import assert_same_batches, importing_orbax, run

with importing_orbax():
    from orbax.checkpoint import v1 as ocp

EPOCHS = 3


def make_loader(seed=0):
    samples = [{"ids": [i % 7] * (1 + i % 5), "y": i / 40} for i in range(40)]
    options = {"shuffle": True, "bucket_by": "ids", "max_shapes": 2, "pad_last": True}
    return t2a.DataLoader(samples, 8, seed=seed, **options)


def test_a_save_in_the_background_holds_the_step_at_which_it_began(tmp_path):
    loader, restored = make_loader(), make_loader()
    batches = iter(loader)
    next(batches)
    saving = ocp.save_checkpointables_async(tmp_path / "step", {"loader": loader})
    rest = list(batches)
    saving.result()
    ocp.load_checkpointables(tmp_path / "step", {"loader": restored})
    assert_same_batches(restored, rest)


def test_a_checkpoint_of_another_run_is_refused(tmp_path):
    ocp.save_checkpointables(tmp_path / "step", {"loader": make_loader()})
    with pytest.raises(KeyError) as wrapped:
        ocp.load_checkpointables(tmp_path / "step", {"loader": make_loader(seed=1)})
    assert "seed was 0 and is 1" in str(wrapped.value.__cause__)


@jax.jit
def update(table, batch):
    def loss(table):
        guess = t2a.masked_mean(table[batch["ids"]], batch.mask("ids"), axis=1)
        return t2a.masked_mean((guess - batch["y"]) ** 2, batch.valid)

    return table - 0.5 * jax.grad(loss)(table)


def train(folder, fatal_step=None):
    """Train from the latest checkpoint, saving every fourth step. Gives the steps it took too."""
    loader, state, steps = make_loader(), {"table": jnp.zeros(7), "step": 0}, []
    if saved := sorted(Path(folder).glob("[0-9][0-9]")):
        state = ocp.load_checkpointables(saved[-1], {"state": state, "loader": loader})["state"]
    while loader.epoch < EPOCHS:
        for batch in loader:
            state = {"table": update(state["table"], batch), "step": state["step"] + 1}
            steps.append(state["step"])
            if state["step"] == fatal_step:
                os.kill(os.getpid(), signal.SIGKILL)
            if state["step"] % 4 == 0:
                path = Path(folder, f"{state['step']:02}")
                ocp.save_checkpointables(path, {"state": state, "loader": loader})
    return state["table"], steps


@pytest.mark.slow
def test_a_killed_run_ends_with_the_same_parameters(tmp_path):
    wanted, steps = train(tmp_path / "unbroken")
    run(train, str(tmp_path / "killed"), 11, status=-signal.SIGKILL)
    found, rest = train(tmp_path / "killed")
    assert rest == steps[8:]
    assert wanted.all()
    np.testing.assert_array_equal(found, wanted)
