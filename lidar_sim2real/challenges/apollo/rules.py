"""What the contest asks of an entry, and what its baseline scored."""

from lidar_sim2real.geometry.boxes import Boxes

TITLE = "Apollo detection and tracking"
REQUIRED_RATE_HZ = 8
MOST_RESULTS = 255  # in a frame, for ApolloScape's scorer
DETECTION_POINTS = 80
TRACKING_POINTS = 20
BASELINE = {
    "total": 35.12,
    "mAP": 0.3873,
    "AP_vehicle": 0.7543,
    "AP_pedestrian": 0.1269,
    "AP_cyclist": 0.2808,
    "MOTA": 0.2064,
    "mismatch_rate": 0.0560,
}
BASELINE_NOTE = (
    "The contest's baseline, comparable only on its own test data: "
    + ", ".join(f"{name} {value:g}" for name, value in BASELINE.items())
    + "."
)


def within_limit(results: Boxes) -> Boxes:
    """The surest, if a frame has too many."""
    return results if len(results) <= MOST_RESULTS else results.by_score()[:MOST_RESULTS]


def rate_note(rate_hz: float) -> str:
    verdict = "meets" if rate_hz >= REQUIRED_RATE_HZ else "MISSES"
    return f"{rate_hz:.1f} frames/s from files to files {verdict} the contest's {REQUIRED_RATE_HZ} Hz rule."
