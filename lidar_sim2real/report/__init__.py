"""Pictures, the HTML report and the 3D viewer."""
