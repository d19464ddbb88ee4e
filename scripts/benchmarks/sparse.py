"""Whole backbones on a real sweep, neighbour search included: our CPU back end against spconv's CPU build.

One thread, since spconv's CPU build returns wrong values with more. Both sides run the same weights, and spconv's
side is built from its own layers with torch's BatchNorm and ReLU, as its users would.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import spconv.pytorch as spconv
import torch
from torch import Tensor, nn

from lidar_sim2real.formats.clouds import read_cloud
from lidar_sim2real.sparse.layers import InverseConv, StridedConv, SubmanifoldConv
from lidar_sim2real.sparse.norm import NormAct
from lidar_sim2real.sparse.precision import best_dtype
from lidar_sim2real.sparse.tensor import SparseTensor


class Block(nn.Module):
    """Convolution, normalisation and ReLU. `kind` is same, down or up."""

    def __init__(self, ours: bool, dims: int, kind: str, inputs: int, outputs: int, level: int, *window: object):
        super().__init__()
        self.ours = ours
        if ours:
            layer = {"same": SubmanifoldConv, "down": StridedConv, "up": InverseConv}[kind]
            self.convolution = layer(inputs, outputs, *window, dims=dims)
            self.norm = NormAct(outputs)
        else:
            name = {"same": "SubMConv", "down": "SparseConv", "up": "SparseInverseConv"}[kind]
            key = f"{'same' if kind == 'same' else 'down'}{level}"
            self.convolution = getattr(spconv, f"{name}{dims}d")(inputs, outputs, *window, bias=False, indice_key=key)
            self.norm = nn.BatchNorm1d(outputs, eps=1e-3)

    def forward(self, tensor, skip: Tensor | None = None):
        tensor = self.convolution(tensor)
        if self.ours:
            return tensor.with_features(self.norm(tensor.features, skip))
        features = self.norm(tensor.features)
        return tensor.replace_feature((features if skip is None else features.add_(skip)).relu_())


class UNet(nn.Module):
    """Four levels over pillars, 32 to 128 channels."""

    def __init__(self, ours: bool, widths: tuple[int, ...] = (32, 64, 96, 128), level: int = 0):
        super().__init__()
        block = partial(Block, ours, 2)
        width = widths[0]
        self.before = nn.Sequential(*(block("same", width, width, level, 3) for _ in range(2)))
        self.deeper = None
        if len(widths) > 1:
            self.deeper = nn.Sequential(block("down", width, widths[1], level, 2, 2), UNet(ours, widths[1:], level + 1))
            self.up = block("up", widths[1], width, level, 2)
            self.after = block("same", width, width, level, 3)

    def forward(self, tensor):
        tensor = self.before(tensor)
        return tensor if self.deeper is None else self.after(self.up(self.deeper(tensor), tensor.features))


def second(ours: bool) -> nn.Module:
    """SECOND's 3D backbone (Yan et al. 2018), with the widths that OpenPCDet gives it."""
    block = partial(Block, ours, 3)
    blocks = [block("same", 4, 16, 0, 3), block("same", 16, 16, 0, 3)]
    for level, (inputs, outputs, padding) in enumerate([(16, 32, 1), (32, 64, 1), (64, 64, (0, 1, 1))], 1):
        blocks.append(block("down", inputs, outputs, level, 3, 2, padding))
        blocks += [block("same", outputs, outputs, level, 3) for _ in range(2)]
    return nn.Sequential(*blocks, block("down", 64, 128, 4, (3, 1, 1), (2, 1, 1)))


def occupied_cells(points: np.ndarray, low_m: tuple, cell_m: tuple, shape: tuple) -> Tensor:
    cells = np.floor((points - low_m) / cell_m).astype(np.int32)
    cells = np.unique(cells[((cells >= 0) & (cells < shape)).all(1)], axis=0)
    return torch.from_numpy(np.pad(cells, ((0, 0), (1, 0))))


def best_ms(run: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):  # the first run also compiles
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def compare(name: str, build: Callable[[bool], nn.Module], cells: Tensor, shape: tuple, channels: int, repeats: int):
    features = torch.randn(len(cells), channels)
    ours = build(True)
    theirs = build(False).eval()

    def run_ours(dtype: torch.dtype) -> SparseTensor:
        return ours(SparseTensor(features.to(dtype), cells, shape, 1))

    @torch.inference_mode()
    def run_theirs():
        return theirs(spconv.SparseConvTensor(features, cells, list(shape), 1))

    for module in ours.modules():  # statistics of this input, so that activations keep their usual size
        if isinstance(module, NormAct):
            module.momentum = 1.0
    run_ours(torch.float32)
    theirs.load_state_dict(ours.state_dict())
    reference = run_theirs()
    peer_ms = best_ms(run_theirs, repeats)
    expected = reference.features[np.lexsort(reference.indices.numpy().T[::-1])]
    for dtype in dict.fromkeys([torch.float32, best_dtype()]):
        ours.eval()
        with torch.inference_mode():
            error = (run_ours(dtype).features - expected).norm() / expected.norm()
            ours_ms = best_ms(partial(run_ours, dtype), repeats)
        ours.train()
        training_ms = best_ms(lambda dtype=dtype: run_ours(dtype).features.sum().backward(), repeats)
        print(
            f"| {name} | {len(cells):,} | {str(dtype).removeprefix('torch.')} | {ours_ms:.1f} | {peer_ms:.1f} "
            f"| {peer_ms / ours_ms:.1f}× | {error:.0e} | {training_ms:.1f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds apollo/1.pcd")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    points = read_cloud(options.data / "apollo" / "1.pcd")[:, :3]
    print(
        "| Backbone | Sites | Ours in | Ours, ms | spconv (float32), ms | Ratio | Difference | Our training step, ms |"
    )
    print("|---|---|---|---|---|---|---|---|")
    shape = (800, 800)
    pillars = occupied_cells(points[:, :2], (-80, -80), (0.2, 0.2), shape)
    compare("2D U-Net, 0.2 m pillars", UNet, pillars, shape, 32, options.repeats)
    shape = (41, 2400, 2400)
    voxels = occupied_cells(points[:, ::-1], (-3, -60, -60), (0.1, 0.05, 0.05), shape)
    compare("SECOND, 0.05 × 0.05 × 0.1 m voxels", second, voxels, shape, 4, options.repeats)


if __name__ == "__main__":
    main()
