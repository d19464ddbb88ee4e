"""Procedural meshes. Each stands on z = 0 and faces +x."""
