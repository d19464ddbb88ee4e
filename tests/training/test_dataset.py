import torch
from torch.utils.data import DataLoader

from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.training.dataset import SimulatedDataset


def test_frames_depend_on_their_index_alone(tmp_path, monkeypatch):
    simulation = Simulation(site="street")
    simulation = simulation.replace(site=simulation.site.replace(frames_per_scene=2))
    dataset = SimulatedDataset(simulation, count=3, density=0.05)
    frames = list(dataset)
    assert len(frames) == len({len(frame["points"]) for frame in frames}) == 3
    assert frames[0]["points"].shape[1] == 4
    assert frames[0]["boxes"].shape == (len(frames[0]["labels"]), 7)
    assert "Car" in [dataset.classes[label] for frame in frames for label in frame["labels"]]

    monkeypatch.setenv("LIDAR_SIM2REAL_CACHE", str(tmp_path))
    dataset = SimulatedDataset(simulation, count=3, density=0.05)
    loader = DataLoader(dataset, batch_size=2, sampler=[2, 1, 0], num_workers=2, collate_fn=dataset.collate)
    loaded = [points for batch in loader for points in batch["points"]]
    assert all(torch.equal(points, frame["points"]) for points, frame in zip(loaded, frames[::-1], strict=True))
