# Weights & Biases, as well as the CSV files. `logger.mode=offline` needs no account.
service: wandb
