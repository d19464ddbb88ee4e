"""The Wasserstein-1 distance between two equally large point sets, without their distance matrix.

With uniform weights it is an assignment problem, solved here by Bertsekas's auction: each point of one set bids
for the point of the other with the lowest distance plus price, overbidding by a step that shrinks from round to
round. The mean distance ends within the last step of the optimum, and that step is at the level of rounding errors.
"""

import math

import numpy as np

from lidar_sim2real.jit import inner_kernel, kernel

_BLOCK = 32  # neighbouring targets that are skipped together
_SHORTLIST = 16  # targets that a bidder remembers between searches
_LAST_STEP = 1e-12  # of the sets' extent
_SHRINK = 5.0


def wasserstein_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Mean Euclidean distance under the best one-to-one matching of two (N, 3) arrays."""
    if first.shape != second.shape or not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise ValueError("needs two finite point sets of one size")
    bidders, targets = (points[_spatial_order(points)] for points in _without_common(first, second))
    if not len(bidders):
        return 0.0
    starts = np.arange(0, len(targets), _BLOCK)
    low, high = (np.ascontiguousarray(bound.reduceat(targets, starts).T) for bound in (np.minimum, np.maximum))
    extent = float(np.linalg.norm(np.ptp(np.concatenate([bidders, targets]), axis=0)))
    owners = _auction(bidders, np.ascontiguousarray(targets.T), low, high, extent / 50, extent * _LAST_STEP)
    return float(np.linalg.norm(bidders[owners] - targets, axis=1).sum() / len(first))


def _without_common(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By the triangle inequality, a point that is in both sets may stay where it is."""
    points, index = np.unique(np.concatenate([first, second]).astype(np.float64), axis=0, return_inverse=True)
    surplus = np.bincount(index.ravel(), np.repeat([1, -1], len(first))).astype(np.int64)
    return np.repeat(points, np.maximum(surplus, 0), axis=0), np.repeat(points, np.maximum(-surplus, 0), axis=0)


def _spatial_order(points: np.ndarray) -> np.ndarray:
    """The order of a k-d tree's leaves, so that each block is compact."""
    if len(points) <= _BLOCK:
        return np.arange(len(points))
    order = np.argsort(points[:, np.ptp(points, axis=0).argmax()])
    halves = np.split(order, [math.ceil(len(points) / _BLOCK / 2) * _BLOCK])
    return np.concatenate([half[_spatial_order(points[half])] for half in halves])


def _auction(
    bidders: np.ndarray, targets: np.ndarray, low: np.ndarray, high: np.ndarray, step: float, last_step: float
) -> np.ndarray:
    """The bidder that owns each target."""
    count = len(bidders)
    prices = np.zeros(count)
    floors = np.zeros(low.shape[1])
    owners = np.empty(count, np.int64)
    waiting = np.empty(count, np.int64)
    listed = np.zeros((count, _SHORTLIST), np.uint32)
    distances = np.full((count, _SHORTLIST), np.inf)
    unlisted = np.full(count, -np.inf)  # prices only rise, so no target off the shortlist can cost less than this
    blocks = (low, high, floors, np.empty(len(floors)), np.empty(_BLOCK))
    bid(bidders, targets, prices, blocks, owners, waiting, listed, distances, unlisted, step, last_step)
    return owners


@kernel
def bid(
    bidders: np.ndarray,
    targets: np.ndarray,
    prices: np.ndarray,
    blocks: tuple[np.ndarray, ...],
    owners: np.ndarray,
    waiting: np.ndarray,
    listed: np.ndarray,
    distances: np.ndarray,
    unlisted: np.ndarray,
    step: float,
    last_step: float,
) -> None:
    """The auction's rounds, each until every target has an owner."""
    count = len(bidders)
    while True:
        for index in range(count):
            owners[index] = -1
            waiting[index] = index
        head = 0
        left = count
        while left:
            bidder = waiting[head]
            best = runner_up = np.inf
            target = listed[bidder, 0]
            for slot in range(_SHORTLIST):
                cost = distances[bidder, slot] + prices[listed[bidder, slot]]
                target = listed[bidder, slot] if cost < best else target
                runner_up = min(runner_up, max(best, cost))
                best = min(best, cost)
            if best > unlisted[bidder] + step / 2:
                unlisted[bidder] = _search(bidders[bidder], targets, prices, blocks, listed[bidder], distances[bidder])
                continue
            prices[target] += (min(runner_up, unlisted[bidder]) - best if count > 1 else 0.0) + step
            outbid = owners[target]
            owners[target] = bidder
            head = head + 1 if head + 1 < count else 0
            left -= 1
            if outbid >= 0:
                waiting[head + left - (count if head + left >= count else 0)] = outbid
                left += 1
        if step <= last_step:
            return
        step /= _SHRINK


@inner_kernel
def _search(
    point: np.ndarray,
    targets: np.ndarray,
    prices: np.ndarray,
    blocks: tuple[np.ndarray, ...],
    listed: np.ndarray,
    distances: np.ndarray,
) -> float:
    """Shortlist the cheapest targets anew, and return the cost that none of the others is below."""
    low, high, floors, bounds, costs = blocks  # each block's corners and lowest price, then working space
    x, y, z = point[0], point[1], point[2]
    limit = -np.inf
    for slot in range(_SHORTLIST):
        limit = max(limit, distances[slot] + prices[listed[slot]])
    limit += abs(limit) * 1e-15 + 1e-300  # so that the old shortlist qualifies again
    first = 0
    for block in range(len(floors)):
        dx = max(low[0, block] - x, x - high[0, block], 0.0)
        dy = max(low[1, block] - y, y - high[1, block], 0.0)
        dz = max(low[2, block] - z, z - high[2, block], 0.0)
        bounds[block] = math.sqrt(dx * dx + dy * dy + dz * dz) + floors[block]
    for block in range(len(floors)):
        if bounds[block] < bounds[first]:
            first = block
    kept = 0
    for turn in range(len(floors)):
        block = first + turn - (len(floors) if first + turn >= len(floors) else 0)
        if bounds[block] >= limit:
            continue
        start = np.uint64(block * _BLOCK)
        size = np.uint64(min(_BLOCK, len(prices) - block * _BLOCK))
        for offset in range(size):
            t = start + offset
            dx, dy, dz = targets[0, t] - x, targets[1, t] - y, targets[2, t] - z
            costs[offset] = math.sqrt(dx * dx + dy * dy + dz * dz) + prices[t]
        floor = np.inf
        for offset in range(size):
            floor = min(floor, prices[start + offset])
            cost = costs[offset]
            if cost < limit:  # insert in order; until the end, `distances` holds costs
                slot = min(kept, _SHORTLIST - 1)
                while slot and distances[slot - 1] > cost:
                    distances[slot] = distances[slot - 1]
                    listed[slot] = listed[slot - 1]
                    slot -= 1
                distances[slot] = cost
                listed[slot] = start + offset
                kept += 1
                if kept >= _SHORTLIST:
                    limit = distances[_SHORTLIST - 1]
        floors[block] = floor
    for slot in range(min(kept, _SHORTLIST)):
        t = listed[slot]
        dx, dy, dz = targets[0, t] - x, targets[1, t] - y, targets[2, t] - z
        distances[slot] = math.sqrt(dx * dx + dy * dy + dz * dz)
    return limit
