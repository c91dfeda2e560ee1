"""Predict the next event of piano performances, with the language model of language_model.py."""

from collections.abc import Sequence
from pathlib import Path

from flax import nnx
from language_model import Result, evaluate, token_losses
from training import adamw, command_line, train
from transformer import Transformer

import text2array_jax as t2a


def scales() -> list[t2a.Sample]:
    """Ten pieces made of rising runs of notes."""
    pieces: list[t2a.Sample] = []
    for seed in range(10):
        runs = t2a.synthetic("numbers", 40, seed=seed)
        pitches = [pitch for run in runs for pitch in run["text"].split()]
        notes = " ".join(f"note_on_{pitch} time_shift_19 note_off_{pitch}" for pitch in pitches)
        pieces.append({"events": notes.split()})
    return pieces


def pipeline(paths: Sequence[Path], seed: int) -> tuple[t2a.Schema, t2a.DataLoader, t2a.DataLoader]:
    schema = t2a.Schema(ids=t2a.Text("events", vocab=t2a.MIDI_EVENTS))
    pieces = schema.encode(t2a.read(paths, "midi") if paths else scales())
    windows = t2a.windows(pieces[:-1], 128, stride=16)
    loader = t2a.DataLoader(windows, 8, shuffle=True, seed=seed, pad_last=True)
    return schema, loader, t2a.DataLoader(t2a.windows(pieces[-1:], 128), 8, pad_last=True)


def main(argv: Sequence[str] | None = None) -> Result:
    parser = command_line(__doc__, "MIDI files, of which the last is held out", steps=200)
    args = parser.parse_args(argv)
    if len(args.paths) == 1:
        parser.error("give at least two MIDI files, or none")
    schema, loader, test = pipeline(args.paths, args.seed)
    model = Transformer(schema.size("ids"), width=64, depth=2, rngs=nnx.Rngs(args.seed))
    losses = train(token_losses, model, adamw(model, 3e-3, args.steps), loader, args.steps)
    return Result(losses, *evaluate(model, loader, test))


if __name__ == "__main__":
    main()
