"""LiDAR perception trained without real labels.

Names are imported on first use, so that only what needs torch loads it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detector as Detector
    from lidar_sim2real.errors import InputError as InputError
    from lidar_sim2real.flow.estimator import FlowEstimator as FlowEstimator
    from lidar_sim2real.formats.clouds import read_cloud as read_cloud
    from lidar_sim2real.geometry.boxes import Boxes as Boxes
    from lidar_sim2real.outcome import Outcome as Outcome
    from lidar_sim2real.tracking.tracker import Tracker as Tracker
    from lidar_sim2real.training.dataset import SimulatedDataset as SimulatedDataset
    from lidar_sim2real.verbs.calibrate import calibrate as calibrate
    from lidar_sim2real.verbs.check import check as check
    from lidar_sim2real.verbs.coverage import coverage as coverage
    from lidar_sim2real.verbs.detect import detect as detect
    from lidar_sim2real.verbs.flow import flow as estimate_flow  # noqa: F401
    from lidar_sim2real.verbs.label import label as label
    from lidar_sim2real.verbs.score import score as score
    from lidar_sim2real.verbs.simulate import simulate as simulate
    from lidar_sim2real.verbs.submit import submit as submit
    from lidar_sim2real.verbs.track import track as track
    from lidar_sim2real.verbs.train import train as train
    from lidar_sim2real.verbs.twin import twin as twin
    from lidar_sim2real.verbs.validate import validate as validate
    from lidar_sim2real.verbs.view import view as view

VERBS = (
    "submit",
    "score",
    "twin",
    "simulate",
    "train",
    "detect",
    "track",
    "label",
    "flow",
    "view",
    "validate",
    "calibrate",
    "coverage",
    "check",
)

_EXPORTS = {
    **{verb: f"verbs.{verb}:{verb}" for verb in VERBS if verb != "flow"},
    "estimate_flow": "verbs.flow:flow",  # the name `flow` is the subpackage's
    "Boxes": "geometry.boxes:Boxes",
    "Detector": "detection.detector:Detector",
    "FlowEstimator": "flow.estimator:FlowEstimator",
    "InputError": "errors:InputError",
    "Outcome": "outcome:Outcome",
    "SimulatedDataset": "training.dataset:SimulatedDataset",
    "Tracker": "tracking.tracker:Tracker",
    "read_cloud": "formats.clouds:read_cloud",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, attribute = _EXPORTS[name].split(":")
    value = getattr(import_module(f"{__name__}.{module}"), attribute)
    if module.startswith("verbs."):
        value = import_module(f"{__name__}.runs").managed(value)
        value.__module__ = __name__  # where pickle finds it again
        value.__qualname__ = name
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS})
