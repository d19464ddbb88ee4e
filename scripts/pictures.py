"""Draw the README's picture: simulated frames, with the shipped detectors' boxes."""

from pathlib import Path

import numpy as np
from PIL import Image

from lidar_sim2real import Detector
from lidar_sim2real.report.pictures import birds_eye
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator

images = []
for site, seed in (("lumpi", 1002), ("street", 1003)):
    frame = next(Generator(Simulation(site=site, seed=seed)).frames(1))
    boxes = Detector.load(site)(frame.points)
    images.append(birds_eye(frame.points, boxes[boxes.scores > 0.5], extent_m=(-40, -40, 40, 40), size_px=800).image)
Image.fromarray(np.hstack(images)).quantize(128, Image.Quantize.FASTOCTREE).save(
    Path(__file__).parents[1] / "docs/pictures/detections.png", optimize=True
)
