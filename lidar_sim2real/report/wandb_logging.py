"""Experiment tracking. Nothing here does anything unless a Weights & Biases run is open."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from lidar_sim2real import extras
from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.boxes import box_corners
from lidar_sim2real.recording import open_run
from lidar_sim2real.settings import Preset

if TYPE_CHECKING:
    from lidar_sim2real.report.page import Curve
    from lidar_sim2real.report.pictures import FrameContent, Picture

MOST_POINTS_IN_A_SCENE = 100_000


class Logger(Preset):
    group = "logger"

    service: Literal["csv", "wandb"]
    project: str = "lidar-sim2real"
    entity: str | None = None
    name: str | None = None  # by default, the name of `out`
    tags: tuple[str, ...] = ()
    mode: Literal["online", "offline"] | None = None  # by default, as WANDB_MODE or `wandb offline` says


@contextmanager
def session(logger: Logger, verb: str, config: Mapping[str, Any], out: Path) -> Iterator[None]:
    if logger.service == "csv":
        yield
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # so that offline means offline
    wandb = extras.require("wandb", "wandb", "logger=wandb")
    out.mkdir(parents=True, exist_ok=True)
    chosen = {"name": out.absolute().name} | logger.model_dump(exclude={"service"}, exclude_none=True)
    try:
        run = wandb.init(
            **chosen, job_type=verb, config=config, dir=str(out), settings=wandb.Settings(console="off", quiet=True)
        )
    except wandb.Error as error:
        raise InputError(f"Weights & Biases can't start: {error} To log locally, add logger.mode=offline.") from error
    with run:
        run.define_metric("*", step_metric="trainer/global_step")
        yield


def log_scores(scores: Mapping[str, float | None]) -> None:
    if run := open_run():
        run.summary.update({name: value for name, value in scores.items() if value is not None})


def log_curves(curves: Sequence["Curve"]) -> None:
    if curves and (run := open_run()):
        import wandb

        recalls, precisions = zip(*(curve.thinned().T.tolist() for curve in curves), strict=True)
        labels = [curve.label for curve in curves]
        run.log({"precision_recall": wandb.plot.line_series(recalls, precisions, labels, "Precision", "Recall")})


def log_pictures(pictures: Sequence["Picture"]) -> None:
    if pictures and (run := open_run()):
        import wandb

        media: dict[str, Any] = {}
        for index, picture in enumerate(pictures):
            media[f"pictures/{index}"] = wandb.Image(picture.image, caption=picture.title)
            if picture.content and len(picture.content.points):
                media[f"scenes/{index}"] = wandb.Object3D(_point_cloud(picture.content))
        run.log(media)


def _point_cloud(content: "FrameContent") -> dict[str, Any]:
    import numpy as np

    from lidar_sim2real.report.pictures import height_colours

    points = content.points[:: -(-len(content.points) // MOST_POINTS_IN_A_SCENE), :3]
    boxes = [
        {"corners": corners.tolist(), "label": name, "color": list(colour)}
        for drawn, colours in content.coloured_boxes()
        for corners, name, colour in zip(box_corners(drawn.values), drawn.names.tolist(), colours, strict=True)
    ]
    coloured = np.hstack([points.astype(float).round(3), height_colours(points)])
    return {"type": "lidar/beta", "points": coloured, "boxes": np.array(boxes)}
