"""The neighbour search in plain torch, for sites on a GPU. The host neither searches nor waits."""

import torch
from torch import Tensor

from lidar_sim2real.sparse.neighbours import REPEATED_SITES, Window, key_space
from lidar_sim2real.sparse.transfers import to_device


def find_neighbours(inputs: Tensor, shape: tuple[int, ...], outputs: Tensor, window: Window) -> Tensor:
    """An (outputs, taps) table of input rows, counted from 1, and 0 where a cell is empty."""
    _, *steps = key_space(shape, window)
    taps, of_inputs, of_outputs = (to_device(each, inputs.device) for each in steps)
    wanted = _keys(outputs, of_outputs)[:, None] + taps
    if not len(inputs):
        return torch.zeros_like(wanted)
    keys, rows = _keys(inputs, of_inputs).sort()
    torch._assert_async((keys[1:] != keys[:-1]).all(), REPEATED_SITES)
    places = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
    return (rows + 1)[places] * (keys[places] == wanted)


def transpose(table: Tensor, input_count: int) -> Tensor:
    """The (inputs, taps) table of the output row that reads each input through each tap, counted likewise."""
    rows = torch.arange(1, len(table) + 1, device=table.device)[:, None].expand_as(table)
    return table.new_zeros(input_count + 1, table.shape[1]).scatter_(0, table, rows)[1:]


def _keys(coordinates: Tensor, terms: Tensor) -> Tensor:
    """`terms` are a factor for each column of the coordinates, and then a constant."""
    return (coordinates * terms[:-1]).sum(dim=1) + terms[-1]
