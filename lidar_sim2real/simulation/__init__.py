"""Procedural scenes, traffic and sensors."""
