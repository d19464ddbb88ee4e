"""Models of format 1, which named a backbone and had no other parts, in today's terms."""

from typing import Any, TypeVar

from lidar_sim2real.parts import TARGET, Part

Weight = TypeVar("Weight")

_REFINER_WIDTHS = (32, 64, 96, 128)
_MOVED_TO_POST_PROCESSING = {"kin": "confusable_classes", "second_class": "multi_label"}
_MOVED_WEIGHTS = {
    "head.": "head.output.",
    "refiner.head.": "second_stage.output.",
    "refiner.mix.": "second_stage.roi_projection.",
    "refiner.context.": "second_stage.context_projection.",
    "refiner.": "second_stage.",
    "backbone.encode.": "encoder.linear.",
    "backbone.norm.": "encoder.norm.",
}


def _part(name: str, **arguments: Any) -> dict[str, Any]:
    return {TARGET: f"lidar_sim2real.detection.{name}", **arguments}


def _loss(**arguments: Any) -> dict[str, Any]:
    return _part("losses.DetectionLoss", box=_part("losses.RelativeBoxLoss"), **arguments)


def _first_stage(backbone: str) -> dict[str, Any]:
    if backbone == "sparse_unet":
        return {
            "encoder": _part("encoders.HeightBinEncoder"),
            "backbone": _part("backbones.SparseUNet"),
            "head": _part("heads.AnchorFreeHead"),
            "assigner": _part("assigners.FootprintAssigner"),
            "loss": _loss(),
        }
    if backbone not in ("pointpillars", "second"):
        raise ValueError(f"backbone must be sparse_unet, pointpillars, second or a part with a {TARGET}")
    is_second = backbone == "second"
    return {
        "encoder": _part("encoders.MeanVoxelEncoder" if is_second else "encoders.PillarFeatureNet"),
        "backbone": _part("dense_backbones.Second" if is_second else "dense_backbones.PointPillars"),
        "head": _part("heads.AnchorFreeHead", prior_logit=-4.0),
        "assigner": _part("assigners.CentreAssigner"),
        "loss": _loss(quality_offset=1.0, quality_slope=0.0),
    }


def _second_stage(widths: Any) -> dict[str, Any] | None:
    if widths is None:
        return None
    loss = _loss(quality_weight=1.0, focal_gamma=0.0, quality_offset=-0.5, quality_slope=2.0)
    return _part("second_stage.RoiRefiner", roi_widths=widths, assigner=_part("assigners.IouAssigner"), loss=loss)


def upgraded_model(model: dict[str, Any]) -> dict[str, Any]:
    """A model config with any keys of format 1 turned into parts. Other configs come back as they are.

    The two styles meet when an override in one is applied to a file in the other.
    """
    model = dict(model)
    parts: dict[str, Any] = {}
    if isinstance(model.get("backbone"), str):
        parts = _first_stage(model.pop("backbone"))
        if _is_whole(model.get("coder")):  # today's style, so the name was given last, and replaces the first stage
            model = {key: value for key, value in model.items() if key not in parts}
        else:
            parts["coder"] = _part("coders.ResidualCoder")
            parts["second_stage"] = _second_stage(model.pop("refiner_widths", _REFINER_WIDTHS))
            parts["post_processing"] = _part("postprocessing.BoxVoting")
    if "refiner_widths" in model:
        model["second_stage"] = _second_stage(model.pop("refiner_widths"))
    post_processing = {new: model.pop(old) for old, new in _MOVED_TO_POST_PROCESSING.items() if old in model}
    model = _merged(parts, model)
    return _merged(model, {"post_processing": post_processing}) if post_processing else model


def _is_whole(part: Any) -> bool:
    return isinstance(part, Part) or (isinstance(part, dict) and TARGET in part)


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)) or _is_whole(changes):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def upgraded_weights(weights: dict[str, Weight]) -> dict[str, Weight]:
    """The weights of a format-1 checkpoint, under today's names."""

    def renamed(name: str) -> str:
        old = next((prefix for prefix in _MOVED_WEIGHTS if name.startswith(prefix)), "")
        return _MOVED_WEIGHTS.get(old, "") + name.removeprefix(old)

    return {renamed(name): weight for name, weight in weights.items()}
