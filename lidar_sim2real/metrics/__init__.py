"""Realism, average precision, CLEAR MOT and flow errors."""
