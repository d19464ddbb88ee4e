"""Boxes, overlap, poses and projection."""
