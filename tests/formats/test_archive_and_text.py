import struct
import tracemalloc
import zipfile

import pytest

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import find_file, list_files, read_bytes, zip_bytes
from lidar_sim2real.formats.text import read_json, read_rows


def test_a_zip_depends_on_names_and_contents_alone(tmp_path):
    assert zip_bytes({"a": b"1", "b/c": b"2"}) == zip_bytes({"b/c": b"2", "a": b"1"})
    for content in (b"first", b"and its replacement"):
        (tmp_path / "x.zip").write_bytes(zip_bytes({"b\\c": content, "../outside": b""}))
        assert list_files(tmp_path / "x.zip") == [tmp_path / "x.zip/b/c"]
        assert read_bytes(tmp_path / "x.zip/b/c") == content


def test_a_zip_bomb_is_refused_without_being_unpacked(tmp_path):
    honest = zip_bytes({"big": bytes(30_000_000)})
    (tmp_path / "honest.zip").write_bytes(honest)
    (tmp_path / "lying.zip").write_bytes(honest.replace(struct.pack("<I", 30_000_000), struct.pack("<I", 10)))
    tracemalloc.start()
    for name, cause in (("honest", "over the limit"), ("lying", "can't be unpacked")):
        with pytest.raises(InputError, match=cause):
            read_bytes(tmp_path / f"{name}.zip/big", limit=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000


def test_broken_and_unusual_zips_are_named(tmp_path):
    (tmp_path / "cut.zip").write_bytes(zip_bytes({"a": b"1"})[:-30])
    with pytest.raises(InputError, match=r"cut\.zip is not a zip"):
        list_files(tmp_path / "cut.zip")
    with zipfile.ZipFile(tmp_path / "bz.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a", "1")
    with pytest.raises(InputError, match="Deflate"):
        read_bytes(tmp_path / "bz.zip/a")


def test_links_are_followed_but_not_in_circles_and_twins_are_ambiguous(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/x.txt").touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "b").symlink_to(tmp_path / "a")
    assert list_files(tmp_path) == [tmp_path / "a/x.txt", tmp_path / "b/x.txt"]
    with pytest.raises(InputError, match="could be meant"):
        find_file(list_files(tmp_path), "x.txt")


def test_tables_as_people_save_them(tmp_path):
    path = tmp_path / "table.txt"
    path.write_bytes(b"\xef\xbb\xbf1\t2.5 \r\n\r\n# note\r\n 3.0  -4e0\r\n")
    assert [(row.line, row.integer(0), row.numbers(1)) for row in read_rows(path, [2])] == [(1, 1, [2.5]), (4, 3, [-4])]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1 2\n3", "line 2: expected 2"),
        (b"1 2,5", "line 1: '2,5'"),
        (b"1 nan", "'nan'"),
        ("1 2".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "table.txt").write_bytes(content)
    with pytest.raises(InputError, match=rf"table\.txt.*{cause}"):
        [row.numbers() for row in read_rows(tmp_path / "table.txt", [2])]


def test_bad_json_is_named(tmp_path):
    for content in ("{", "[" * 100_000):
        (tmp_path / "a.json").write_text(content)
        with pytest.raises(InputError, match=r"a\.json is not valid JSON"):
            read_json(tmp_path / "a.json")
