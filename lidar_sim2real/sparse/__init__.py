"""Sparse convolution on two back ends."""
