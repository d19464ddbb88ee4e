import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lidar_sim2real.cli.grammar import Swept, interpolate, parse_with_hydra, parse_words, read_config, to_hydra
from lidar_sim2real.errors import InputError

AWKWARD = ["my frames", "a=b/c", "données/Straße", "run (1)", "x[1]/y", "O'Brien", "007", "Doe, Jane", "50%#&;", "路"]


@pytest.mark.parametrize("sweeping", [False, True])
@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_text_needs_no_quotes(text, sweeping):
    assert parse_words([f"frames={text}"], sweeping) == {"frames": text}


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ("a=x,y", "x,y"),
        ("a='x, y'", "x, y"),
        (r"a=x\=y\ z", "x=y z"),
        ("+a=null", None),
        ("~a", None),
        ("a=[]", []),
        ("a=[é.pt, 'b,c', [1,2]]", ["é.pt", "b,c", ["1", "2"]]),
        ("a={car: 1, bus: [2, 3]}", {"car": 1, "bus": [2, 3]}),
    ],
)
def test_hydras_syntax(word, value):
    assert parse_words([word], sweeping=False) == {"a": value}


def test_commas_sweep_except_in_out_and_in_paths_that_exist(tmp_path):
    (folder := tmp_path / "a,b").mkdir()
    words = ["out=x,y", f"frames={folder}", "span=[1,2],[3,4]", "name=O'Brien,D'Arcy,'x,y'", "seed=range(3)"]
    assert parse_words(words, sweeping=True) == {
        "out": "x,y",
        "frames": str(folder),
        "span": Swept.over([["1", "2"], ["3", "4"]]),
        "name": Swept.over(["O'Brien", "D'Arcy", "x,y"]),
        "seed": Swept("range(3)"),
    }


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.text("ab ,='\"\\[]{}()é:#$"))
def test_any_text_survives_hydras_grammar(text):
    assert parse_with_hydra(to_hydra(text)) == text


@pytest.mark.parametrize("word", ["frames", "=3", "out=", "seed=range(a)"])
def test_malformed_words_are_refused(word):
    with pytest.raises(InputError):
        parse_words([word], sweeping=True)


def test_references_are_filled_in(monkeypatch):
    monkeypatch.setenv("RUNS", "/runs")
    options = {"out": "${oc.env:RUNS}/${site.clutter}-${seed}", "site.clutter": "2"}
    assert interpolate(options, {"seed": 7, "site": "street"})["out"] == "/runs/2-7"
    with pytest.raises(InputError, match="out"):
        interpolate({"out": "${nothing}"}, {})


def test_a_config_file_from_windows(tmp_path):
    (path := tmp_path / "sweep.yaml").write_bytes("\ufeffsigner: Zoë\r\nsweep:\r\n  seed: [1, 2]\r\n".encode())
    assert read_config(path) == {"signer": "Zoë", "seed": Swept.over([1, 2])}


def test_names_in_a_config_file_are_not_taken_for_numbers(tmp_path):
    (path := tmp_path / "run.yaml").write_text("{a: 2011_09_26, b: 007, c: 1.10, d: No, e: 2026-01-01, f: 3, g: true}")
    assert list(read_config(path).values()) == ["2011_09_26", "007", "1.10", "No", "2026-01-01", 3, True]
