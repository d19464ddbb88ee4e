"""data_use.md: every use of real data behind an entry, for the report that the organisers require."""

import re
from collections.abc import Mapping, Sequence

from lidar_sim2real.formats.kit import Track
from lidar_sim2real.guard.provenance import Provenance, RealFrame, Use
from lidar_sim2real.report.notes import counted

_PURPOSES: Mapping[Use, tuple[str, str]] = {
    "calibration": (
        "Calibrating the generator, without labels",
        "A twin of the site was fitted to these frames: the ground, flat patches for what stands still, the sensors' "
        "poses and losses, and where traffic occurs. It holds no real point or label.",
    ),
    "label_statistics": (
        "Statistics of labels",
        "These frames' labels set how boxes are sized, named and scored. No label or position of one is copied.",
    ),
    "validation": ("Validation and model selection", "These frames' labels were used to measure or choose a model."),
    "training": ("Training", "These frames of the organisers' synthetic set, UT-LUMPI, were trained on."),
}


def data_use(
    track: Track, provenance: Provenance, further_uses: Mapping[str, Sequence[RealFrame]], left_out: int
) -> bytes:
    """`provenance` has passed the guard. `further_uses` has the frames that each further sentence speaks of."""
    sections = {
        "Training data": _training_data(provenance),
        "Test frames": (
            "The detector ran on each test frame alone. "
            "Nothing was trained, fitted, validated or chosen on them or on any other forbidden frame. "
            "Frames in the kit's reference were used only to score the finished entry."
        ),
    }
    for use, (title, sentence) in _PURPOSES.items():
        if frames := [frame for frame in provenance.real_frames if frame.use == use]:
            sections[title] = f"{sentence} {_listed(frames)}"
    if further := [f"- {sentence} {_listed(frames)}" for sentence, frames in further_uses.items() if frames]:
        sections["Further uses"] = "\n".join(further)
    if not (provenance.real_frames or further):
        sections["Other real frames"] = "None was used."
    if left_out:
        sections["Frames left out"] = f"Of the frames given, {left_out:,} were recognised as forbidden, and not used."
    parts = [
        f"# Use of real data: {_code(track.track_name)}",
        "This is written from `provenance.json`, which lists each frame with its hash. Add whatever you did outside "
        "this run, such as choosing among entries by their scores.",
        *(f"## {title}\n\n{text}" for title, text in sections.items()),
    ]
    return ("\n\n".join(parts) + "\n").encode(errors="backslashreplace")


def _training_data(provenance: Provenance) -> str:
    sentences = [
        "The detector was trained on simulated frames, and on no real point or label.",
        "The submitted frames come from the same generator, with the same calibration.",
    ]
    if provenance.other_training_data:
        sentences.append(f"It was also trained on {', '.join(map(_code, provenance.other_training_data))}.")
    if provenance.shipped_checkpoints:
        origins = " and ".join(map(_code, provenance.shipped_checkpoints))
        sentences.append(f"Its weights come from {origins}, so not all of its training data is the entrant's own.")
    return " ".join(sentences)


def _listed(frames: Sequence[RealFrame]) -> str:
    ids = sorted({frame.id for frame in frames})
    span = f"from {_code(ids[0])} to {_code(ids[-1])}" if ids[1:] else _code(ids[0])
    return f"({counted(len(ids), 'frame')}, {span})"


def _code(text: str) -> str:
    """Names from files stay text in Markdown."""
    return "`" + re.sub(r"[`\s]+", " ", text).strip() + "`"
