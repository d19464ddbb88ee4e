"""The entrant's declaration: what it may truthfully say, and what the server accepts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import read_bytes
from lidar_sim2real.formats.predictions import MAX_JSON_BYTES
from lidar_sim2real.guard.provenance import Provenance

PDF = "declaration.pdf"
TEXT = "declaration.txt"
_CHECKED_WORDS = "I confirm that I did not train on any frame listed in"  # all that the server looks for
_OPENING = f"{_CHECKED_WORDS} forbidden_frames.txt, and that all submitted detections were produced by a model trained"
_OWN_DATA = "synthetic data I generated"
STATEMENT = f"{_OPENING} only on {_OWN_DATA}."
_SMALLEST_PDF_BYTES = 101


@dataclass(frozen=True)
class Declaration:
    name: str
    content: bytes

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """The user's own signed file, unchanged."""
        declaration = cls(f"declaration{Path(path).suffix.lower()}", read_bytes(path, MAX_JSON_BYTES))
        if fault := declaration.fault():
            raise InputError(f"{path} {fault}.")
        return declaration

    def fault(self) -> str | None:
        """Why the server would reject it."""
        if self.name == PDF:
            if len(self.content) < _SMALLEST_PDF_BYTES:
                return f"must be larger than {_SMALLEST_PDF_BYTES - 1} bytes, and is {len(self.content)}"
            return None if self.content.startswith(b"%PDF") else "is not a PDF"
        if self.name != TEXT:
            return "must be a .txt or .pdf file"
        if _CHECKED_WORDS.lower().encode() in self.content.lower():
            return None
        if self.says(_CHECKED_WORDS):
            return f"has a line break or extra spaces inside '{_CHECKED_WORDS}', which must stand on one line"
        return f"must be UTF-8 text with this statement: {STATEMENT[:-1]}"

    def says(self, words: str) -> bool:
        """In any letter case and spacing. A PDF's text is not read."""
        return words.lower().encode() in b" ".join(self.content.lower().split())


Signature = str | Declaration  # the signer's name, or a file that they have signed


def read_signature(signer: str | None, file: str | Path | None) -> Signature:
    if (signer is None) == (file is None):
        raise InputError(
            'The declaration is your word: give either signer="Your Name" or declaration=, your signed file.'
        )
    if file is not None:
        return Declaration.read(file)
    if not (name := " ".join(str(signer).split())):
        raise InputError("signer is empty. Give the name of the person who makes the declaration.")
    return name


def declare(provenance: Provenance, signature: Signature | None) -> tuple[Declaration, list[str]]:
    """A declaration that states what the provenance shows, and notes for the entrant.

    It is signed only if the signer trained the model from scratch. The provenance must have passed the guard, so any
    training data from outside is UT-LUMPI, which the organisers allow.
    """
    uses_ut_lumpi = bool(provenance.other_training_data)
    if provenance.shipped_checkpoints:
        origin = " and ".join(provenance.shipped_checkpoints)
        statement = f"{_OPENING} only on synthetic data, not all of it the entrant's own."
        reason = f"the weights come from {origin}, so the entrant can't claim to have generated all their training data"
    elif uses_ut_lumpi:
        statement = f"{_OPENING} only on synthetic data: my own, and the organisers' UT-LUMPI."
        reason = ""
        if isinstance(signature, Declaration) and signature.says(_OWN_DATA):
            reason = f"the file given says '{_OWN_DATA}', but the model was also trained on UT-LUMPI"
    else:
        statement = STATEMENT
        reason = ""

    if signature is None:
        return _text(statement, "Not signed: this is a demo on simulated data."), []
    if reason:
        note = f"The declaration is not signed: {reason}. The zip can be scored, but is not ready to upload."
        return _text(statement, f"Not signed: {reason}."), [note]
    notes = ["The model was also trained on UT-LUMPI, which your declaration must say."] if uses_ut_lumpi else []
    if isinstance(signature, Declaration):
        return signature, notes
    return _text(statement, f"Signed: {signature}"), []


def _text(statement: str, ending: str) -> Declaration:
    return Declaration(TEXT, f"{statement}\n\n{ending}\n".encode())
