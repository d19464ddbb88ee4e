"""How often a step makes the host wait, counted on a pretend GPU whose values live on the CPU."""

from copy import deepcopy

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.accelerators import CPUAccelerator
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from lidar_sim2real import Boxes
from lidar_sim2real.detection.batch import Batch
from lidar_sim2real.detection.config import Model, NetworkSpec
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.network import Network
from lidar_sim2real.flow.candidates import CANDIDATES, FEATURES
from lidar_sim2real.flow.networks.paper import PaperNetwork
from lidar_sim2real.flow.networks.selector import Selector
from lidar_sim2real.sparse.layers import StridedConv, SubmanifoldConv
from lidar_sim2real.sparse.tensor import Sites
from lidar_sim2real.sparse.transfers import to_device
from lidar_sim2real.training.callbacks import LossCurves
from lidar_sim2real.training.module import TrainingModule
from lidar_sim2real.training.optimizers import Muon

DEVICE = torch.device("meta")  # the only other device that every build of torch has
aten = torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class OnDevice(torch.Tensor):
    @staticmethod
    def __new__(cls, values):
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device=DEVICE
        )
        tensor.held = values
        return tensor

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise RuntimeError("The pretend GPU is switched off.")


class PretendGpu(TorchDispatchMode):
    """Lists the operations for which CUDA would wait. Like CUDA, it refuses to mix its tensors with the host's."""

    def __init__(self):
        super().__init__()
        self.waits = []
        self.uploads = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        reads_device = any(each.is_meta for each in tensors)
        writes_device = kwargs["device"] == DEVICE if kwargs.get("device") else reads_device
        if not (reads_device or writes_device):
            return operation(*args, **kwargs)
        if operation.overloadpacket in (aten.to, aten.item, aten.is_nonzero):  # inference mode leaves these whole
            with self:
                return operation.decompose(*args, **kwargs)
        assert all(isinstance(each, OnDevice) or each.is_cpu for each in tensors), "torch.tensor(device=) waits"
        if operation is aten._to_copy.default and reads_device != writes_device:
            self.uploads += writes_device
            waits = not kwargs.get("non_blocking")
        elif operation.overloadpacket in INDEXING:
            waits = any(each is not None and (each.dtype == torch.bool or each.is_cpu) for each in args[1])
        else:
            assert not any(each.is_cpu and each.ndim for each in tensors), f"{operation} mixes devices"
            waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        if waits:
            self.waits.append(operation.overloadpacket.__name__)
        held_args, held_kwargs = tree_map_only(OnDevice, lambda each: each.held, (args, kwargs))
        result = operation(*held_args, **held_kwargs | ({"device": "cpu"} if kwargs.get("device") else {}))
        return tree_map_only(torch.Tensor, OnDevice, result) if writes_device else result


@pytest.fixture
def gpu(monkeypatch):
    autocast, is_enabled = torch.autocast, torch.is_autocast_enabled  # neither knows the meta device
    monkeypatch.setattr(torch, "autocast", lambda _, *args, **kwargs: autocast("cpu", *args, **kwargs))
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: is_enabled("cpu"))
    return PretendGpu()


def moved(network, gpu):
    with gpu:
        network = deepcopy(network).to(DEVICE)
    gpu.waits.clear()
    return network


def step(network, batch):
    losses = network.losses(batch)
    torch.stack(list(losses.values())).sum().backward()
    losses["gradient"] = torch.nn.utils.clip_grad_norm_(network.parameters(), 10)
    Muon(network.parameters(), lr=0.01, weight_decay=0.1, min_width=8).step()
    return losses


def waits_in_step(network, batch, batch_on_device, gpu):
    """The step must also give the CPU's losses and gradient."""
    on_device = moved(network, gpu)
    with gpu:
        losses = step(on_device, batch_on_device)
    expected = {name: loss.item() for name, loss in step(network, batch).items()}
    assert {name: loss.held.item() for name, loss in losses.items()} == pytest.approx(expected, rel=2e-3)
    return gpu.waits


def detector_and_batch(name):
    torch.manual_seed(0)
    model = Model.load(name).replace(sensor_at_origin=True, widths=(8, 8, 8))
    network = Network(NetworkSpec(model=model, classes=("Car",), kinds=("car",)))
    rng = np.random.default_rng(0)
    road = rng.uniform((-3, -3, -1.7), (3, 3, -1.69), (800, 3))
    frames = [network.preprocessor()(road)]
    for ys in ([1.8], [-2, 0, 2]):
        cars = [rng.uniform((0, y - 0.8, -1.4), (3, y + 0.8, -0.2), (200, 3)) for y in ys]
        labels = Boxes.of([[1.5, y, -0.95, 3, 1.6, 1.5, 0] for y in ys], ["Car"] * len(ys))
        frames.append(network.preprocessor()(np.vstack([road, *cars]), labels))
    return network, Batch(frames)


@pytest.mark.parametrize(
    "read", [lambda x: x.cpu(), lambda x: bool(x[0]), lambda x: x[x > 0], torch.nonzero, torch.unique]
)
def test_the_pretend_gpu_notices_waits(read, gpu):
    with gpu:
        read(torch.arange(3.0).to(DEVICE, non_blocking=True))
    assert len(gpu.waits) == 1


def test_a_detection_step_waits_once_for_each_stage(gpu):
    network, batch = detector_and_batch("sparse_unet")
    assert waits_in_step(network, batch, batch.to(DEVICE), gpu) == ["_to_copy"] * 2


@pytest.mark.parametrize("model", ["pointpillars", "second", "centerpoint"])
def test_a_baseline_also_waits_once_for_each_frame_with_labels(model, gpu):
    network, batch = detector_and_batch(model)
    assert waits_in_step(network, batch, batch.to(DEVICE), gpu) == ["nonzero", "nonzero", "_to_copy"]


@pytest.mark.filterwarnings("ignore")
def test_lightning_and_its_callbacks_add_no_wait_between_logs(gpu):
    class AnyDevice(CPUAccelerator):
        def setup_device(self, device):
            pass

    class WaitsOfSteps(pl.Callback):
        def on_train_batch_start(self, *_):
            totals.append(len(gpu.waits))

    totals = []
    network, batch = detector_and_batch("sparse_unet")
    trainer = pl.Trainer(
        strategy=SingleDeviceStrategy(DEVICE, AnyDevice()),
        max_steps=3,
        gradient_clip_val=10,
        callbacks=[WaitsOfSteps(), LossCurves(every_n_steps=50)],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    with gpu:
        trainer.fit(TrainingModule(network, DetectionExperiment.load("street")), iter([batch] * 3))
    assert gpu.waits[totals[1] : totals[2]] == ["_to_copy"] * 2


def test_detecting_waits_once_for_the_proposals_and_once_for_each_pass(gpu):
    network, batch = detector_and_batch("sparse_unet")
    network.second_stage.min_repeat_quality = 0
    on_device = moved(network.eval(), gpu)
    with gpu:
        found = on_device.predict(batch.to(DEVICE))
    assert len(gpu.waits) == 1 + network.second_stage.passes
    for boxes, expected in zip(found, network.predict(batch), strict=True):
        np.testing.assert_allclose(boxes.values, expected.values, atol=1e-3)


@pytest.mark.parametrize(
    ("build", "shapes"),
    [
        (lambda: Selector((8, 8)), [(1, 12, 8, FEATURES), *[(1, 4, 8, len(CANDIDATES))] * 2, (1, 4, 8)]),
        (lambda: PaperNetwork((4, 4), 4), [(1, 4, 4, 96), (1, 2, 8, 8), (1, 8, 8)]),
    ],
)
def test_a_flow_step_never_waits(build, shapes, gpu):
    torch.manual_seed(0)
    batch = tuple(torch.rand(shape).numpy() for shape in shapes)
    assert not waits_in_step(build(), batch, batch, gpu)


@pytest.mark.parametrize(("shape", "kernel_size", "padding"), [((12, 10), 2, 0), ((7, 6, 5), 3, 1)])
@pytest.mark.parametrize("occupied", [0, 0.3])
def test_a_device_finds_the_hosts_neighbours_without_waiting(shape, kernel_size, padding, occupied, gpu):
    torch.manual_seed(0)
    cells = (torch.rand(2, *shape) < occupied).nonzero().int()
    cells = cells[torch.randperm(len(cells))]
    layers = SubmanifoldConv(1, 1, dims=len(shape)), StridedConv(1, 1, kernel_size, 2, padding, dims=len(shape))

    def tables(coordinates):
        found = [layer.neighbours(Sites(coordinates, shape, 2))[0] for layer in layers]
        return [table for each in found for table in (each.padded_rows, each.transposed.padded_rows)]

    with gpu:
        on_device = tables(to_device(cells.numpy(), DEVICE))
    assert not gpu.waits
    assert [table.held.tolist() for table in on_device] == [table.tolist() for table in tables(cells)]
