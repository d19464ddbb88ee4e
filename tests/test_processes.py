import multiprocessing
import sys
import time
from itertools import count, islice

import pytest

from lidar_sim2real.errors import InputError
from lidar_sim2real.processes import map_in_processes, map_in_threads, start_in_background


def refuse_three(number):
    if number == 3:
        raise InputError("three")
    time.sleep(0.01 * (number % 2 == 0))
    return number


def sizes_in_workers(numbers):
    return list(map_in_processes(abs, numbers, 2))


@pytest.mark.parametrize("mapper", [map_in_threads, lambda function, items: map_in_processes(function, items, 2)])
def test_results_and_errors_come_in_order(mapper):
    assert list(mapper(refuse_three, range(4, 30))) == list(range(4, 30))
    results = mapper(refuse_three, range(30))
    assert list(islice(results, 3)) == [0, 1, 2]
    with pytest.raises(InputError, match="three"):
        next(results)


def test_threads_stay_only_a_few_items_ahead():
    numbers = count()
    assert list(islice(map_in_threads(abs, numbers), 3)) == [0, 1, 2]
    assert next(numbers) < 20


def test_a_pools_worker_does_the_work_itself():
    with multiprocessing.Pool(1) as pool:
        assert pool.apply(sizes_in_workers, ([-1, -2, -3],)) == [1, 2, 3]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize("cores", [1, 2])
def test_a_background_job_needs_a_second_core(cores, monkeypatch, tmp_path):
    monkeypatch.setattr("lidar_sim2real.processes.usable_cores", lambda: cores)
    others = set(multiprocessing.active_children())
    start_in_background((tmp_path / "done").touch)
    for child in set(multiprocessing.active_children()) - others:
        child.join()
    assert (tmp_path / "done").exists() == (cores == 2)
