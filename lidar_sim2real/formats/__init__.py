"""One module per outside format. Conventions are converted here and nowhere else."""
