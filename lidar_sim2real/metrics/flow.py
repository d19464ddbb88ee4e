"""KITTI's optical flow errors, pooled over the valid pixels of any number of images."""

from collections import Counter

import numpy as np

from lidar_sim2real.formats.flow import FlowTruth, tolerance_px


class FlowErrors:
    """Add estimates one by one, then read the scores."""

    def __init__(self) -> None:
        self._sums: Counter[tuple[str, str]] = Counter()

    def add(self, estimate: np.ndarray, truth: FlowTruth) -> None:
        """`estimate` is (H, W, 2), finite, and of the truth's size."""
        for suffix, flow in (("", truth.flow), ("_noc", truth.flow_noc)):
            if flow is None:
                continue
            valid = np.isfinite(flow).all(axis=-1)
            true = flow[valid].astype(np.float64)
            error = np.hypot(*(estimate[valid] - true).T)
            tolerance = tolerance_px(true)
            outlier = error > tolerance
            measures = {"epe": error, "fl_all": outlier, "right": error < tolerance}
            if truth.foreground is not None:
                measures |= {"fl_bg": outlier[~truth.foreground[valid]], "fl_fg": outlier[truth.foreground[valid]]}
            for name, values in measures.items():
                self._sums.update({(name + suffix, "total"): values.sum(), (name + suffix, "pixels"): len(values)})

    def pixels(self, name: str) -> int:
        """How many pixels that score rests on."""
        return self._sums[name, "pixels"]

    def scores(self) -> dict[str, float | None]:
        """EPE in pixels and the rest in per cent; `_noc` leaves out occluded pixels; None where no pixel counts."""
        scores: dict[str, float | None] = {}
        for suffix in ("", "_noc"):
            for name in ("fl_all", "fl_bg", "fl_fg", "right", "epe"):
                total, pixels = (self._sums[name + suffix, part] for part in ("total", "pixels"))
                scores[name + suffix] = float(total / pixels * (1 if name == "epe" else 100)) if pixels else None
        return scores
