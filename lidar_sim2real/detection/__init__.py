"""3D object detection."""
