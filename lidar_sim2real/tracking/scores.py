"""Putting any detector's scores on one scale: log-odds, where 0 is a box that is right half the time."""

import numpy as np

from lidar_sim2real.errors import InputError

_MOST_LOG_ODDS = 17  # a float32 probability ends here
_LARGEST_LOGIT = 40.0
_BINS_PER_UNIT = 4
_HONEST_TOP = 4.5  # a calibrated detector hardly ever passes 0.99
_TIMID_BEST = 0.6


class ScoreScale:
    """Learns from the scores so far, so it stays online. Calibrated scores pass unchanged.

    Scores that crowd near 1 are shifted down. Scores that never get high, though the detector is seen to follow
    moving objects, are stretched up. Scores outside 0..1 are logits.
    """

    def __init__(self, adapt: bool) -> None:
        self._adapt = adapt
        self._are_logits = False
        self._best = 0.0
        self._counts = np.zeros(_MOST_LOG_ODDS * _BINS_PER_UNIT + 1, np.int64)  # of positive log-odds
        self.follows_traffic = False

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        if not len(scores):
            return np.zeros(0)
        least, most = scores.min(), scores.max()
        if not max(-least, most) <= _LARGEST_LOGIT:
            raise InputError(f"Scores must be probabilities from 0 to 1, or logits; these run from {least} to {most}.")
        self._are_logits |= least < 0 or most > 1
        self._best = max(self._best, most)
        if not self._are_logits:
            if self._adapt and self.follows_traffic and 0 < self._best < _TIMID_BEST:
                scores = scores * (0.95 / self._best)
            scores = np.log((scores + 1e-9) / (1 + 1e-9 - scores))
        scores = np.minimum(scores, _MOST_LOG_ODDS)
        return scores - self._overconfidence(scores) if self._adapt else scores

    def _overconfidence(self, log_odds: np.ndarray) -> float:
        bins = (log_odds[log_odds > 0] * _BINS_PER_UNIT).astype(np.int64)
        self._counts += np.bincount(bins, minlength=len(self._counts))
        below = self._counts.cumsum()
        top = int(below.searchsorted(0.95 * below[-1])) / _BINS_PER_UNIT
        return max(0.0, min(2 * (top - _HONEST_TOP), max(3.0, top / 4)))
