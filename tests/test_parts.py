from pathlib import Path

import pytest
import torch

from lidar_sim2real import InputError
from lidar_sim2real.parts import Part


def test_a_part_gets_the_context_that_it_names_unless_its_config_has_its_own():
    part = Part.of(torch.nn.Linear, out_features=3)
    assert part.build(in_features=2, out_features=9, colour="red").weight.shape == (3, 2)
    with pytest.raises(InputError, match="missing a required argument: 'in_features'"):
        part.build()


def test_arguments_become_what_their_annotations_say():
    layout = Part.of("lidar_sim2real.formats.clouds.FrameFile", path="a.bin", columns="5").build()
    assert (layout.path, layout.columns) == (Path("a.bin"), 5)


def test_nested_parts_are_built_and_count_in_the_code():
    part = Part.of(torch.nn.ModuleDict, modules={"first": Part.of(torch.nn.Dropout, p=0.1).root})
    assert part.build()["first"].p == 0.1
    assert part.code() == [torch.nn.ModuleDict, torch.nn.Dropout]
    assert part.with_defaults().root["modules"]["first"]["inplace"] is False


def test_a_partial_part_is_called_later():
    assert Part.of(torch.nn.Linear, out_features=3, _partial_=True).build()(2).weight.shape == (3, 2)
