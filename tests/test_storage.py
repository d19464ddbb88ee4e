import errno
import os
import shutil
import subprocess
import sys

import pytest

from lidar_sim2real import storage
from lidar_sim2real.errors import InputError
from lidar_sim2real.shards import Parts


def visible(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and storage.LEDGER not in str(path))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write_folder(path, files):
    with storage.atomic_folder(path) as folder:
        for name, content in files.items():
            storage.write_atomic(folder / name, content)


def test_own_files_are_replaced_even_after_the_folder_moved(tmp_path):
    storage.write_atomic(tmp_path / "a" / "result", b"1")
    shutil.move(tmp_path / "a", tmp_path / "b")
    storage.write_atomic(tmp_path / "b" / "result", b"2")
    assert visible(tmp_path) == {"b/result": b"2"}


@pytest.mark.parametrize("was_ours", [False, True])
def test_a_users_file_or_edit_is_never_replaced_or_removed(tmp_path, was_ours):
    path = tmp_path / "scores.json"
    if was_ours:
        storage.write_atomic(path, b"ours")
    path.write_bytes(b"mine")
    with pytest.raises(InputError, match=r"scores\.json is in the way"):
        storage.write_atomic(path, b"new")
    storage.remove(path)
    assert visible(tmp_path) == {"scores.json": b"mine"}


def test_a_copy_of_our_file_under_another_name_is_the_users(tmp_path):
    shutil.copy(storage.write_atomic(tmp_path / "a", b"1"), tmp_path / "b")
    with pytest.raises(InputError):
        storage.write_atomic(tmp_path / "b", b"2")


def test_a_link_is_not_written_through(tmp_path):
    (tmp_path / "link").symlink_to(storage.write_atomic(tmp_path / "target", b"1"))
    with pytest.raises(InputError):
        storage.write_atomic(tmp_path / "link", b"2")
    assert (tmp_path / "target").read_bytes() == b"1"


def test_a_folder_is_replaced_whole_and_keeps_desktop_files(tmp_path):
    write_folder(tmp_path / "set", {"a/1": b"1", "a/2": b"2"})
    (tmp_path / "set" / ".DS_Store").write_bytes(b"x")
    write_folder(tmp_path / "set", {"a/1": b"3"})
    assert visible(tmp_path) == {"set/a/1": b"3", "set/.DS_Store": b"x"}
    assert not list((tmp_path / "set").rglob(f"{storage.LEDGER}*"))


def test_a_folder_with_a_users_file_is_refused_before_any_work(tmp_path):
    write_folder(tmp_path / "set", {"1": b"1"})
    (tmp_path / "set" / ".notes").write_bytes(b"mine")
    with pytest.raises(InputError, match="notes"), storage.atomic_folder(tmp_path / "set"):
        pytest.fail("the work began")
    storage.remove(tmp_path / "set")
    assert visible(tmp_path) == {"set/.notes": b"mine"}


def test_a_file_of_our_folder_is_ours_on_its_own_too(tmp_path):
    write_folder(tmp_path / "set", {"a/1": b"1"})
    storage.write_atomic(tmp_path / "set" / "a" / "1", b"2")
    write_folder(tmp_path / "set", {"b": b"3"})
    assert visible(tmp_path) == {"set/b": b"3"}


@pytest.mark.parametrize("writer", [storage.atomic_file, storage.atomic_folder])
def test_a_full_disk_names_the_file_and_keeps_the_earlier_result(tmp_path, writer):
    path = storage.write_atomic(tmp_path / "result", b"earlier")
    with pytest.raises(OSError) as caught, writer(path):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert caught.value.filename == str(path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [storage.LEDGER, "result"]
    assert path.read_bytes() == b"earlier"


def test_a_killed_writer_leaves_nothing_that_looks_finished_and_is_cleaned_up(tmp_path):
    script = (
        "import os, sys\nfrom lidar_sim2real import storage\n"
        "with storage.atomic_file(sys.argv[1]) as path:\n    path.write_bytes(b'half')\n    os._exit(9)"
    )
    assert subprocess.call([sys.executable, "-c", script, tmp_path / "1.bin"]) == 9
    assert not list(tmp_path.glob("*.bin"))
    storage.write_atomic(tmp_path / "1.bin", b"whole")
    assert sorted(path.name for path in tmp_path.iterdir()) == [storage.LEDGER, "1.bin"]


def write_results(out, files):
    with storage.results(out, ["a", "b", "set"]) as staged:
        for name, content in files.items():
            storage.write_atomic(staged / name, content)


def test_results_replace_the_earlier_ones_together(tmp_path):
    write_results(tmp_path, {"a": b"1", "b": b"1", "set/x": b"1"})
    write_results(tmp_path, {"a": b"2", "set/y": b"2"})
    assert visible(tmp_path) == {"a": b"2", "set/y": b"2"}


def test_no_result_changes_if_one_cannot_be_written(tmp_path):
    write_results(tmp_path, {"a": b"1", "b": b"1"})
    with pytest.raises(OSError) as caught, storage.results(tmp_path, ["a", "b", "c"]) as staged:
        (staged / "a").write_bytes(b"2")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(staged / "c"))
    assert caught.value.filename == str(tmp_path / "c")
    (tmp_path / "set").write_bytes(b"mine")
    with pytest.raises(InputError):
        write_results(tmp_path, {"a": b"3", "set/x": b"3"})
    assert visible(tmp_path) == {"a": b"1", "b": b"1", "set": b"mine"}


def test_finished_parts_outlive_a_failed_merge(tmp_path):
    parts = Parts(tmp_path, "key", 2)
    for part in range(2):
        parts.store(part, [{"file": b"%d" % part}])
    with pytest.raises(ZeroDivisionError):
        parts.gather(lambda folders: 1 / 0)
    merged = []
    assert parts.gather(lambda folders: merged.extend((folder / "file").read_bytes() for folder in folders))
    assert merged == [b"0", b"1"]
    assert parts.pending(0, 1) == [0, 1]
