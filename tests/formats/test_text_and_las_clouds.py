import sys

import laspy
import numpy as np
import pytest

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import find_clouds, find_frames, read_cloud
from lidar_sim2real.formats.sequences import find_sequences

POINTS = np.column_stack([np.random.default_rng(0).uniform(-40, 40, (250, 3)).round(2), np.arange(250)])
TABLES = {
    "veloview": ("intensity,laser_id,Points_m_XYZ:0,Points_m_XYZ:1,Points_m_XYZ:2\n", "{i},0,{x},{y},{z}\n"),
    "lidarview": ('"Points:0","Points:1","Points:2","X","Y","Z","intensity"\r\n', "{x},{y},{z},{x},{y},{z},{i}\r\n"),
    "cloudcompare": ("//X Y Z R G B Intensity\n250\n", "{x} {y} {z} 1 2 3 {i}\n"),
    "spreadsheet": ("\ufeffScan 1;;;;\n;;;;\nName;X (m);Y (m);Z (m);Intensity\n", "a b;{x};{y};{z};{i}\n"),
    "bare": ("", "  {x}\t{y}\t{z}\t{i}\n\n"),
    "counted": ("250\n", "{x}, {y}, {z}, {i},\n"),
}


def table(name):
    head, row = TABLES[name]
    return head + "".join(row.format(x=x, y=y, z=z, i=int(i)) for x, y, z, i in POINTS)


def write_las(path, offset=(0, 0, 0), full_scale=255):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.offsets = offset
    las = laspy.LasData(header)
    las.x, las.y, las.z = (POINTS[:, :3] + offset).T
    las.intensity = POINTS[:, 3] * (full_scale // 255)
    las.write(path, laz_backend=laspy.LazBackend.Lazrs)
    return path


@pytest.mark.parametrize("name", TABLES)
def test_text_is_read_as_the_tools_save_it(tmp_path, name):
    for text in [table(name)] + [table(name).replace(".", ",")] * ("," not in table(name)):
        (tmp_path / "0.CSV").write_bytes(text.encode())
        np.testing.assert_allclose(read_cloud(tmp_path / "0.CSV"), POINTS / (1, 1, 1, 255), atol=1e-5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n1,2,3\n\n1,two,3\n", "line 4 has 'two' for y"),
        ("x,y,z,intensity\n1,2,3,4\n1,2,", "truncated"),
        ("id,east,north,up\n0,1,2,3\n", "Name the coordinates"),
        ("time range azimuth\n0 1 2\n", "Name the coordinates"),
        (",0,1,2\n0,1.5,2.5,3.5\n", "Name the coordinates"),
        ("x,y,z\n1,5,2,5,3,5\n", "decimal points"),
        ("a shopping list\n", "neither columns named"),
    ],
)
def test_text_that_is_no_plain_cloud_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "0.csv").write_text(text)
    with pytest.raises(InputError, match=rf"0\.csv.*{cause}"):
        read_cloud(tmp_path / "0.csv")


def test_labels_poses_and_notes_are_not_taken_for_text_clouds(tmp_path):
    for name in ("boxes/0.txt", "label/0.txt", "poses.txt", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("1 2 3 4 5 6 7 8\n" * (9 if "boxes" in name or "notes" in name else 300))
    with pytest.raises(InputError, match="holds no point clouds"):
        find_clouds(tmp_path)
    for name in ("0.txt", "1.txt"):
        (tmp_path / name).write_text(table("cloudcompare"))
    assert [[frame.name for frame in frames] for frames in find_sequences(tmp_path).values()] == [["0", "1"]]
    np.save(tmp_path / "0.npy", POINTS)
    assert find_clouds(tmp_path) == [tmp_path / "0.npy"]


@pytest.mark.parametrize("name", ["0.las", "0.laz"])
@pytest.mark.parametrize(("offset", "full_scale"), [((0, 0, 0), 255), ((550_000, 5_800_000, 50), 65535)])
def test_las_keeps_map_coordinates_and_either_scale_of_intensity(tmp_path, name, offset, full_scale):
    path = write_las(tmp_path / name, offset, full_scale)
    (frame,) = find_frames(tmp_path)
    np.testing.assert_allclose(frame.read() - (*offset, 0), POINTS / (1, 1, 1, 255), atol=1e-4)
    content = path.read_bytes()
    for length in (len(content) - 300, 300, 50):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=rf"{name}.*truncated"):
            frame.read()


def test_a_real_laz_sweep(real_data):
    points = read_cloud(real_data / "formats/aimotive.laz")
    assert len(points) > 50_000 and 0.01 < np.median(points[:, 3]) < 0.9


def test_a_missing_extra_and_a_packet_capture_say_what_to_do(tmp_path, monkeypatch):
    (tmp_path / "drive.pcap").write_bytes(b"\xd4\xc3\xb2\xa1")
    for source in (tmp_path, tmp_path / "drive.pcap"):
        with pytest.raises(InputError, match=r"drive\.pcap.*raw packets.*VeloView"):
            find_frames(source)
    path = write_las(tmp_path / "0.las")
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(InputError, match="'las' extra"):
        read_cloud(path)
