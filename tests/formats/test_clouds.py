import io
import struct
import zipfile

import lzf
import numpy as np
import plyfile
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import find_clouds, find_frames, frame_name, read_cloud
from lidar_sim2real.geometry.points import crop, viewpoint_of, without_null_returns
from lidar_sim2real.geometry.poses import make_pose

ENCODINGS = ["ascii.pcd", "binary.pcd", "binary_compressed.pcd", "ascii.ply", "little.ply", "big.ply", "fields.npy"]


def sweep(count, columns=4, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.random((count, 5)) * (80, 80, 3, 1, 31) - (40, 40, 2, 0, 0))[:, :columns].astype(np.float32)


def encode(name, xyz, intensity):
    table = np.rec.fromarrays([*xyz.T, intensity], names="x,y,z,intensity")
    stream, (encoding, suffix) = io.BytesIO(), name.split(".")
    if suffix == "npy":
        np.save(stream, table)
    elif suffix == "ply":
        element = plyfile.PlyElement.describe(table, "vertex")
        plyfile.PlyData([element], encoding == "ascii", ">" if encoding == "big" else "<").write(stream)
    else:
        stream.write(
            f"VERSION .5\nFIELDS x y z intensity\nSIZE {f'{xyz.itemsize} ' * 3}{intensity.itemsize}\n"
            f"TYPE F F F {intensity.dtype.kind.upper()}\nWIDTH {len(xyz)}\nPOINTS {len(xyz)}\n"
            f"DATA {encoding}\n".encode()
        )
        if encoding == "ascii":
            stream.write("".join(" ".join(map(repr, row)) + "\n" for row in table.tolist()).encode())
        elif encoding == "binary":
            stream.write(table.tobytes())
        elif len(xyz):
            plain = b"".join(table[field].tobytes() for field in table.dtype.names)
            packed = lzf.compress(plain, 2 * len(plain) + 16)
            stream.write(struct.pack("<II", len(packed), len(plain)) + packed)
    return stream.getvalue()


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.tobytes())
    return path


def test_other_tools_files_read_as_open3d_reads_them(real_data):
    for line in (real_data / "formats/expected.tsv").read_text().splitlines()[1:]:
        name, count, *mean = line.split("\t")
        if count == "refuse":
            with pytest.raises(InputError, match=name):
                read_cloud(real_data / name)
            continue
        points = read_cloud(real_data / name)
        assert len(points) == int(count), name
        if len(points):
            assert points[:, :3].mean(axis=0, dtype=float) == pytest.approx(list(map(float, mean)), abs=2e-5), name


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    xyz=arrays(np.float32, st.tuples(st.integers(0, 12), st.just(3)), elements=st.floats(width=32)),
    name=st.sampled_from(ENCODINGS),
)
def test_every_encoding_gives_back_the_finite_points(tmp_path_factory, xyz, name):
    path = save(tmp_path_factory.mktemp("cloud") / name.upper(), encode(name, xyz, np.zeros(len(xyz), "u1")))
    assert np.array_equal(read_cloud(path)[:, :3], xyz[np.isfinite(xyz).all(axis=1)])


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize(("dtype", "full"), [("u1", 255), ("u2", 65535), ("i4", 255), ("f4", 1), ("f8", 255)])
def test_intensity_survives_whatever_its_type(tmp_path, name, dtype, full):
    path = save(tmp_path / name, encode(name, sweep(3, 3), (np.array([0, 0.2, 1]) * full).astype(dtype)))
    assert read_cloud(path)[:, 3] == pytest.approx([0, 0.2, 1])


@pytest.mark.parametrize(("dtype", "value"), [("u2", 100), ("i4", 100), ("f4", 100), ("f4", 1), ("f4", 0.5)])
def test_intensity_does_not_depend_on_the_brightest_point(tmp_path, dtype, value):
    def read(peak):
        intensity = np.array([value] * 19 + [peak], dtype)
        return read_cloud(save(tmp_path / "a.pcd", encode("binary.pcd", sweep(20, 3), intensity)))[:, 3]

    frames = [read(peak) for peak in (value, 200, 300, 60_000)]
    assert len({frame[0] for frame in frames}) == 1 and np.max(frames) <= 1


@pytest.mark.parametrize("name", [*ENCODINGS, "doubles.bin"])
def test_map_coordinates_are_not_rounded(tmp_path, name):
    xyz = sweep(50, 3) + np.array([500_000, 5_800_000, 50.0])
    points = read_cloud(save(tmp_path / name, xyz if name.endswith("bin") else encode(name, xyz, np.ones(50, "u1"))))
    assert np.array_equal(points[:, :3], xyz)


def test_text_keeps_digits_that_its_declared_type_would_lose(tmp_path):
    header = b"ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\nproperty float z\n"
    points = read_cloud(save(tmp_path / "a.ply", header + b"end_header\n500000.123 5800000.456 7\n"))
    assert points.tolist() == [[500000.123, 5800000.456, 7]]


def test_a_viewpoint_travels_with_the_points_as_they_are(tmp_path):
    def read(viewpoint):
        content = encode("binary.pcd", sweep(9, 3), np.ones(9, "u1"))
        return read_cloud(save(tmp_path / "a.pcd", content.replace(b"POINTS", b"VIEWPOINT " + viewpoint + b"\nPOINTS")))

    assert type(read(b"0 0 0 1 0 0 0")) is np.ndarray
    points = read(b"300 200 5 0.7071068 0 0 0.7071068")
    assert np.array_equal(points[:, :3], sweep(9, 3))
    selected = crop(without_null_returns(points), (0, -50, -50, 50, 50, 50))[:, :3]
    np.testing.assert_allclose(viewpoint_of(selected), make_pose((300, 200, 5), np.pi / 2), atol=1e-6)
    assert viewpoint_of(points + 1) is None and isinstance(points.max(), np.float32)
    with pytest.raises(InputError, match="VIEWPOINT"):
        read(b"0 0 nan 1 0 0 0")


def test_a_pcd_may_store_plain_bytes_as_compressed(tmp_path):
    header = b"FIELDS x y z\nPOINTS 50\nDATA binary_compressed\n" + struct.pack("<II", 600, 600)
    assert np.array_equal(read_cloud(save(tmp_path / "a.pcd", header + sweep(50, 3).T.tobytes())), sweep(50, 3))


@pytest.mark.parametrize("name", ["binary.pcd", "little.ply", "fields.npy"])
def test_a_header_counts_for_more_than_the_ending(tmp_path, name):
    path = save(tmp_path / "0.pcd.bin", encode(name, sweep(9, 3), np.ones(9, "u1")))
    assert np.array_equal(read_cloud(path)[:, :3], sweep(9, 3))


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize("share", [0, 0.03, 0.5, 0.97])
def test_a_truncated_file_is_refused_by_name(tmp_path, name, share):
    content = encode(name, sweep(50, 3), np.ones(50, "u1"))
    with pytest.raises(InputError, match=name):
        read_cloud(save(tmp_path / name, content[: int(share * len(content))]))


@pytest.mark.parametrize("name", ENCODINGS)
def test_a_damaged_header_never_crashes(tmp_path, name):
    content, rng, refused = encode(name, sweep(5, 3), np.ones(5, "u1")), np.random.default_rng(0), 0
    for position in range(0, 150):
        damaged = bytearray(content)
        damaged[position] = rng.choice(list(b" \n-09(x\xff"))
        try:
            assert read_cloud(save(tmp_path / name, bytes(damaged))).dtype.kind == "f"
        except InputError:
            refused += 1
    assert refused > 30


def test_text_clouds_may_have_a_bom_crlf_tabs_and_blank_lines(tmp_path):
    for name in ("ascii.pcd", "ascii.ply"):
        clean = encode(name, sweep(4, 3), np.arange(4, dtype="u1"))
        messy = b"\xef\xbb\xbf" + clean.replace(b" ", b"\t").replace(b"\n", b"\r\n\r\n")
        assert np.array_equal(read_cloud(save(tmp_path / name, messy)), read_cloud(save(tmp_path / name, clean)))


def test_lumpi_ply(tmp_path):
    layout = [(axis, "f4") for axis in "xyz"] + [("time", "u4"), ("id", "u1"), ("intensity", "u1"), ("ray", "u1")]
    table = np.array([(1, 2, 3, 99, 34, 51, 7, 300, 500)], [*layout, ("azimuth", "u2"), ("distance", "u2")])
    plyfile.PlyData([plyfile.PlyElement.describe(table, "vertex")]).write(tmp_path / "000001.ply")
    assert read_cloud(tmp_path / "000001.ply")[0] == pytest.approx([1, 2, 3, 0.2])


def test_npy_is_read_in_any_order_and_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(sweep(9).astype(">f8")))
    assert np.array_equal(read_cloud(tmp_path / "a.npy"), sweep(9))
    for array in (np.array([[{}, {}, {}]]), np.zeros(12), np.zeros((3, 100))):
        np.save(tmp_path / "b.npy", array)
        with pytest.raises(InputError, match=r"b\.npy"):
            read_cloud(tmp_path / "b.npy")


def test_too_many_points_are_refused_before_they_are_read(tmp_path):
    with pytest.raises(InputError, match="limit"):
        read_cloud(save(tmp_path / "a.pcd", b"FIELDS x y z\nPOINTS 4000000000\nDATA binary\n"))


@pytest.mark.parametrize("columns", [3, 4])
def test_a_bin_whose_values_say_nothing_needs_a_layout_neighbours_or_the_user(tmp_path, columns):
    points = np.random.default_rng(0).random((1200, columns), np.float32)
    path = save(tmp_path / "frames/1.bin", points)
    with pytest.raises(InputError, match="columns="):
        read_cloud(path)
    assert np.array_equal(find_frames(path, columns)[0].read(), points)
    save(tmp_path / "frames/2.bin", sweep(1201, columns))
    assert np.array_equal(read_cloud(path), points)
    folder = {3: "detection_test_frames", 4: "velodyne"}[columns]
    assert np.array_equal(read_cloud(save(tmp_path / folder / "1.bin", points)), points)


@pytest.mark.parametrize("columns", [3, 4])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_values_of_a_bin_tell_its_columns_and_type(tmp_path, columns, dtype):
    save(tmp_path / "2.bin", sweep(1201, 7 - columns))
    path = save(tmp_path / "1.bin", sweep(1200, columns).astype(dtype))
    assert np.array_equal(read_cloud(path), sweep(1200, columns))
    assert np.array_equal(read_cloud(path, columns), sweep(1200, columns))


@pytest.mark.parametrize("columns", [3, 4])
def test_beams_that_alternate_are_not_taken_for_more_columns(tmp_path, columns):
    points = sweep(1202, columns)
    points[::2, :3] *= 0.1
    points[::2, 2] -= 2
    assert np.array_equal(read_cloud(save(tmp_path / "1.bin", points)), points)


def test_a_bin_is_not_misread_for_its_folder_a_lost_end_or_further_columns(tmp_path):
    six = np.hstack([sweep(1200, 5), sweep(1200, seed=1)[:, 3:]])
    normals = np.hstack([sweep(1201, 3), sweep(1201, 3, seed=1) / np.float32(40)])
    cases = {
        "velodyne/1.bin": sweep(1200, 3),
        "cut/1.bin": sweep(1200).ravel()[:-3],
        "five/1.bin": sweep(1204, 5),
        "odd/1.bin": b"0" * 10,
        "six/1.bin": six,
        "six/velodyne/1.bin": six,
        "normals/1.bin": normals,
        "eight/velodyne/1.bin": np.hstack([six, six[:, 3:5]]),
    }
    for name, values in cases.items():
        with pytest.raises(InputError, match=f"{name}.*columns"):
            read_cloud(save(tmp_path / name, values))
    assert np.array_equal(read_cloud(tmp_path / "six/1.bin", 6), sweep(1200))


@pytest.mark.parametrize(
    "names",
    [
        ["5", "5.05", "5.1", "5.15", "5.2", "10.0"],
        ["scan_1700000000.099999999", "scan_1700000000.1", "scan_1700000000.100000001"],
        ["2024.1.9", "2024.1.10", "2024.2.1"],
        ["scan.9", "scan.10"],
    ],
)
def test_times_are_ordered_as_numbers(tmp_path, names):
    for name in names:
        save(tmp_path / f"{name}.pcd", b"")
    assert [frame.name for frame in find_frames(tmp_path)] == names


def test_nuscenes_and_empty_bins(tmp_path):
    path = save(tmp_path / "sweep.PCD.BIN", sweep(1200, 5))
    assert np.array_equal(read_cloud(path), sweep(1200))
    assert frame_name(path) == "sweep"
    assert read_cloud(save(tmp_path / "empty.bin", b"")).shape == (0, 3)


def test_clouds_are_found_in_natural_order_in_folders_and_zips(tmp_path):
    names = ["10.bin", "9.BIN", ".DS_Store", "._9.bin", "__MACOSX/9.bin", "notes.txt"]
    with zipfile.ZipFile(tmp_path / "by hand.zip", "w") as archive:
        for name in names:
            archive.write(save(tmp_path / "é, a=b" / "lidar" / name, sweep(5)), f"parent/lidar/{name}")
    for source in (tmp_path / "é, a=b", tmp_path / "by hand.zip", tmp_path / "by hand.zip/parent"):
        found = find_clouds(source)
        assert [path.name for path in found] == ["9.BIN", "10.bin"]
        assert np.array_equal(read_cloud(found[0]), sweep(5))
    with pytest.raises(InputError, match="does not exist"):
        find_clouds(tmp_path / "missing")


def test_a_simulated_set_says_that_its_frames_have_three_columns(tmp_path):
    save(tmp_path / "simulated_set.json", b"{}")
    assert np.array_equal(read_cloud(save(tmp_path / "frames/000000.bin", sweep(1200, 3))), sweep(1200, 3))
