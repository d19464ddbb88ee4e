"""What training any model needs: settings, Lightning's module, data module and callbacks, and the checkpoint file."""
