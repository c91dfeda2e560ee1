"""A Dataset in PyTorch's DataLoader, with ``collate`` as its ``collate_fn``."""

import functools

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import text2array_jax as t2a
from tests.integrations.support import TIMEOUT, assert_same_batches, in_batches


def test_batches_are_those_of_the_dataset(data):
    assert_same_batches(DataLoader(data, 4, collate_fn=t2a.collate), in_batches(data, 4))


@pytest.mark.filterwarnings("ignore:This DataLoader will create 2 worker:UserWarning")
def test_workers_keep_the_segments_of_packed_rows(stored):
    packed = t2a.pack(stored, 80)
    workers = {"num_workers": 2, "multiprocessing_context": "spawn", "timeout": TIMEOUT}
    batches = list(DataLoader(packed, 4, collate_fn=t2a.collate, **workers))
    assert_same_batches(batches, in_batches(packed, 4))
    assert batches[-1].segment_ids("words").max() > 1


def test_tensors_are_samples():
    samples = [{"ids": torch.arange(1, n), "label": torch.tensor(n)} for n in (2, 4)]
    [batch] = DataLoader(samples, 2, collate_fn=t2a.collate)
    assert torch.from_numpy(batch["ids"]).tolist() == [[1, 0, 0], [1, 2, 3]]
    assert batch["label"].tolist() == [2, 4]


def test_a_dataset_of_tuples():
    pairs, names = TensorDataset(torch.eye(2), torch.tensor([4, 5])), ("x", "y")
    [batch] = DataLoader(pairs, 2, collate_fn=functools.partial(t2a.collate, names=names))
    assert (batch["x"].tolist(), batch["y"].tolist()) == ([[1, 0], [0, 1]], [4, 5])
    assert t2a.Dataset.from_samples(pairs, names=names)[1] == {"x": [0, 1], "y": 5}
