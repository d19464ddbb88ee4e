"""The IoU of oriented boxes in plain torch: exact, differentiable, and on any device."""

import torch
from torch import Tensor

from lidar_sim2real.detection.coders import turned

_TINY = 1e-9
_MOST_PAIRS_UNFILTERED = 2**21  # on a device, where picking out the near pairs would make the host wait


def box_iou(first: Tensor, second: Tensor, *, bev: bool = False) -> Tensor:
    """The IoU of volumes, or with `bev` of footprints, of each of (N, 7) boxes with the one in the same row."""
    shared = _shared_area(first, second)
    if not bev:
        mean_height = (first[:, 5] + second[:, 5]) / 2
        shared_height = torch.minimum(first[:, 5], second[:, 5])
        shared_height = torch.minimum(shared_height, mean_height - (first[:, 2] - second[:, 2]).abs())
        shared = shared * shared_height.clamp(min=0)
    sizes = slice(3, 5 if bev else 6)
    union = first[:, sizes].prod(-1) + second[:, sizes].prod(-1) - shared
    return (shared / union.clamp(min=_TINY)).clamp(0, 1)


def iou_matrix(first: Tensor, second: Tensor, *, bev: bool = False) -> Tensor:
    """The (N, M) IoUs of (N, 7) with (M, 7) boxes."""
    pair_count = len(first) * len(second)
    if not first.is_cpu and pair_count <= _MOST_PAIRS_UNFILTERED:
        firsts, seconds = (boxes.flatten(0, 1) for boxes in torch.broadcast_tensors(first[:, None], second[None]))
        return box_iou(firsts, seconds, bev=bev).view(len(first), len(second))
    first_radii, second_radii = (boxes[:, 3:5].norm(dim=1) / 2 for boxes in (first, second))
    distances = torch.hypot(first[:, :1] - second[:, 0], first[:, 1:2] - second[:, 1])
    rows, columns = (distances < first_radii[:, None] + second_radii).nonzero(as_tuple=True)
    return torch.zeros_like(distances).index_put((rows, columns), box_iou(first[rows], second[columns], bev=bev))


def _shared_area(first: Tensor, second: Tensor) -> Tensor:
    """Clamping the second footprint's outline into the first gives the outline of their intersection.

    Its area is the integral of x dy along it (Green's theorem), so no corners have to be found or sorted.
    """
    x0, y0 = _corners(second, within=first)
    x1, y1 = x0.roll(-1, 0), y0.roll(-1, 0)
    half_length = first[:, 3] / 2
    half_width = first[:, 4] / 2
    start_y = y0.clamp(-half_width, half_width)
    end_y = start_y.roll(-1, 0)
    rise = y1 - y0
    rise = torch.where(rise.abs() < _TINY, _TINY, rise)
    start_x = torch.lerp(x0, x1, ((start_y - y0) / rise).clamp(0, 1))
    end_x = torch.lerp(x0, x1, ((end_y - y0) / rise).clamp(0, 1))
    return (_mean_clamped(start_x, end_x, half_length) * (end_y - start_y)).sum(0)


def _corners(boxes: Tensor, within: Tensor) -> tuple[Tensor, Tensor]:
    """(4, N) x and y of the footprints' corners, counter-clockwise, in the own axes of the boxes `within`."""
    x, y, _ = turned(boxes[:, :3] - within[:, :3], -within[:, 6]).unbind(-1)
    turns = boxes[:, 6] - within[:, 6]
    cos, sin = turns.cos(), turns.sin()
    length = boxes[:, 3]
    width = boxes[:, 4]
    along = torch.stack([length, -length, -length, length]) / 2
    across = torch.stack([width, width, -width, -width]) / 2
    return x + along * cos - across * sin, y + along * sin + across * cos


def _mean_clamped(start: Tensor, end: Tensor, limit: Tensor) -> Tensor:
    """The mean of a value that runs evenly from `start` to `end`, once it is clamped to ±`limit`."""
    low = torch.minimum(start, end)
    high = torch.maximum(start, end)
    clamped_low = low.clamp(-limit, limit)
    clamped_high = high.clamp(-limit, limit)
    inside = clamped_high - clamped_low + _TINY
    above = torch.maximum(high, limit) - torch.maximum(low, limit)
    below = torch.minimum(high, -limit) - torch.minimum(low, -limit)
    return (inside * (clamped_low + clamped_high) / 2 + (above - below) * limit) / (inside + above + below)
