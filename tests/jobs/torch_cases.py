"""`to_torch` in one process, alone and under Lightning and Accelerate."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import headrace as hr
from headrace import Dataset


def batches(seed=1):
    return Dataset.range(22).shuffle(seed=seed).batch(4)


def epochs(dataset, count):
    return [[batch.tolist() for batch in dataset] for _ in range(count)]


def test_leaves_become_tensors_and_lists():
    import ml_dtypes

    data = {"half": np.ones(2, ml_dtypes.bfloat16), "text": ["a", "b"], "on": np.ones(2, bool)}
    rows = Dataset.from_tensor_slices(data)
    (batch,) = rows.batch(2).to_torch()
    assert (batch["half"].dtype, batch["on"].dtype) == (torch.bfloat16, torch.bool)
    assert (batch["half"].tolist(), batch["text"]) == ([1, 1], ["a", "b"])
    assert next(iter(rows.to_torch()))["half"].shape == ()
    assert next(iter(rows.to_torch("meta")))["on"].is_meta


def test_a_tensor_is_the_engines_own_memory(monkeypatch):
    arrays, from_numpy = [], torch.from_numpy
    monkeypatch.setattr(torch, "from_numpy", lambda x: arrays.append(x) or from_numpy(x))
    tensor = next(iter(batches().to_torch()))
    assert tensor.data_ptr() == arrays[0].ctypes.data and not arrays[0].flags.owndata


def test_an_unread_iterator_uses_no_epoch():
    loader = batches().to_torch()
    iter(loader)
    assert len(loader) == 6
    assert epochs(loader, 2) == epochs(batches(), 2)


@pytest.mark.filterwarnings("ignore:.*(worker|fork)")
@pytest.mark.parametrize("persistent", [False, True])
def test_workers_neither_duplicate_nor_repeat_an_epoch(persistent):
    loader = batches().to_torch()
    wrapped = DataLoader(loader, batch_size=None, num_workers=2, persistent_workers=persistent)
    assert epochs(wrapped, 3) == epochs(batches(), 3)
    with pytest.raises(hr.StateError, match="no DataLoader around it"):
        loader.state_dict()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_a_missing_device_is_refused():
    with pytest.raises(hr.PipelineError, match="no CUDA device"):
        batches().to_torch("cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_on_cuda():
    assert epochs(batches().to_torch("cuda"), 2) == epochs(batches(), 2)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_large_batches_arrive_whole_on_a_busy_cuda_device(mode):
    rows = np.random.default_rng(0).random((96, 700_001), np.float32)
    dataset = hr.Dataset.from_tensor_slices((rows, rows > 0.5)).batch(8)
    square, seen = torch.ones(4096, 4096, device="cuda"), []
    with mode():
        for batch in dataset.to_torch("cuda"):
            at_once = batch[0].clone()
            torch.linalg.matrix_power(square, 32)
            seen.append((at_once, batch[0].clone(), batch[1].clone()))
    at_once, later, masks = (torch.cat(part).cpu().numpy() for part in zip(*seen, strict=True))
    assert (at_once == rows).all() and (later == rows).all() and (masks == (rows > 0.5)).all()


def test_ranks_that_were_not_known_in_time(monkeypatch):
    early = batches().distribute().to_torch()
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(hr.PipelineError, match="now rank 0 of 2"):
        next(iter(early))


def test_it_is_a_dataloader_whose_dataset_counts_examples():
    loader = batches().map(lambda batch: batch + 1).distribute(1, 2).to_torch()
    assert isinstance(loader, DataLoader) and (len(loader), len(loader.dataset)) == (6, 22)
    with pytest.raises(TypeError, match="how many examples"):
        len(batches().take(2).to_torch().dataset)
    with pytest.raises(hr.PipelineError, match="later steps"):
        list(DataLoader(loader.dataset))


def test_accelerate_resumes(tmp_path):
    accelerate = pytest.importorskip("accelerate")

    def prepare():
        accelerator = accelerate.Accelerator(cpu=True)
        loader = accelerator.prepare(batches(seed=None).to_torch(accelerator.device))
        accelerator.register_for_checkpointing(loader)
        return accelerator, loader

    accelerator, loader = prepare()
    iterator = iter(loader)
    next(iterator)
    accelerator.save_state(tmp_path)
    expected = epochs(iterator, 1) + epochs(loader, 1)
    accelerator, loader = prepare()
    accelerator.load_state(tmp_path)
    assert epochs(loader, 2) == expected
