"""A data set of your own. `python -m my_detector.data_set FOLDER` writes a small one to try it on."""

import json
import sys
from pathlib import Path

import numpy as np

from lidar_sim2real import Boxes
from lidar_sim2real.formats.labelled_sets import Layout
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator


class JsonLabels(Layout):
    """Beside each cloud lies a JSON file of the same name: `[{"class": "Car", "box": [seven numbers]}, ...]`."""

    name = "json_labels"

    def labels(self, cloud: Path) -> Boxes | None:
        path = cloud.with_suffix(".json")
        if not path.is_file():
            return None
        objects = json.loads(path.read_text())
        return Boxes.of([each["box"] for each in objects], [each["class"] for each in objects])


def write_sample(folder: Path, count: int = 4) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(Generator(Simulation(site="street")).frames(count, density=0.25)):
        np.save(folder / f"{number}.npy", frame.points)
        labels = zip(frame.boxes.names.tolist(), frame.boxes.values.tolist(), strict=True)
        (folder / f"{number}.json").write_text(json.dumps([{"class": name, "box": box} for name, box in labels]))


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]))
