"""Meshes and their materials. Each procedural shape stands on z = 0 and faces +x."""
