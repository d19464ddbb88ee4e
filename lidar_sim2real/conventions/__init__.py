"""How a data set's labellers name and draw physical objects, for simulated labels and for detections alike."""
