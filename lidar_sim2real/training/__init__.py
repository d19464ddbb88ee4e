"""What training any model needs: settings, the optimiser, the Lightning loop and the checkpoint file."""
