# Frames as they are, but for the experiment's `thinning`.
{}
