"""Networks from configs and from checkpoints."""

from pathlib import Path

import torch

from lidar_sim2real.flow.experiment import FlowModel
from lidar_sim2real.flow.networks.base import FlowNetwork
from lidar_sim2real.flow.networks.paper import PaperNetwork
from lidar_sim2real.flow.networks.selector import Selector
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.training.checkpoint import Checkpoint


def build_network(model: FlowModel, seed: int = 0) -> FlowNetwork:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return Selector(model.widths) if model.network == "selector" else PaperNetwork(model.widths, model.block_width)


def load_network(source: str | Path) -> tuple[FlowNetwork, Provenance]:
    checkpoint = Checkpoint.load(source, "flow")
    network = checkpoint.network(lambda model: build_network(FlowModel.model_validate(model)), source)
    return network.eval().to("cuda" if torch.cuda.is_available() else "cpu"), checkpoint.provenance
