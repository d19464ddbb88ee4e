"""The Lightning module."""

from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from lidar_sim2real.training.experiment import Experiment


class TrainingModule(pl.LightningModule):
    """Trains a `network` whose `losses(batch)` gives named terms to add up."""

    def __init__(self, network: nn.Module, experiment: Experiment) -> None:
        super().__init__()
        self.network = network
        self.experiment = experiment

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Dropout and the like then depend on the step alone, so a resumed run draws what the first would have.
        within_step = batch_idx % self.trainer.accumulate_grad_batches
        seeds = np.random.SeedSequence([self.experiment.seed, self.global_rank, self.global_step, within_step])
        torch.manual_seed(int(seeds.generate_state(1)[0]))

    def training_step(self, batch: Any, batch_idx: int) -> dict[str, Any]:
        terms: dict[str, Tensor] = self.network.losses(batch)  # type: ignore[operator]
        loss = torch.stack(list(terms.values())).sum()
        losses = {name: value.detach() for name, value in {"loss": loss, **terms}.items()}
        self.log("loss", loss, logger=False)
        return {"loss": loss, "losses": losses}

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        index, item = batch
        validation_set = self.trainer.datamodule.validation_sets[dataloader_idx]  # type: ignore[attr-defined]
        return index, validation_set.evaluate(self.network, item, self.device)

    def configure_optimizers(self) -> Any:
        experiment = self.experiment
        optimizer = experiment.optimizer.build(
            list(self.network.parameters()), lr=experiment.peak_learning_rate, weight_decay=experiment.weight_decay
        )
        if experiment.scheduler is None:
            return optimizer
        scheduler = experiment.scheduler.build(
            optimizer, total_steps=experiment.steps, T_max=experiment.steps, max_lr=experiment.peak_learning_rate
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}
