"""Models of format 1, which named a backbone and had no other parts, in today's terms."""

from typing import Any, TypeVar

from lidar_sim2real.parts import TARGET, Part

Weight = TypeVar("Weight")

_REFINER_WIDTHS = (32, 64, 96, 128)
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
    """A model config with any keys of format 1 turned into parts. Other configs come back as they are."""
    model = dict(model)
    if isinstance(model.get("backbone"), str):
        model |= _first_stage(model["backbone"])
        if "coder" not in model:
            model["coder"] = _part("coders.ResidualCoder")
            model["post_processing"] = _part("postprocessing.BoxVoting")
            model.setdefault("refiner_widths", _REFINER_WIDTHS)
    if "refiner_widths" in model:
        model["second_stage"] = _second_stage(model.pop("refiner_widths"))
    for old, new in (("kin", "confusable_classes"), ("second_class", "multi_label")):
        if old in model and "post_processing" in model:
            model["post_processing"] = Part.model_validate(model["post_processing"]).root | {new: model.pop(old)}
    return model


def upgraded_weights(weights: dict[str, Weight]) -> dict[str, Weight]:
    """The weights of a format-1 checkpoint, under today's names."""

    def renamed(name: str) -> str:
        old = next((prefix for prefix in _MOVED_WEIGHTS if name.startswith(prefix)), "")
        return _MOVED_WEIGHTS.get(old, "") + name.removeprefix(old)

    return {renamed(name): weight for name, weight in weights.items()}
