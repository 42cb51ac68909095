"""One Lightning trial, whose only weight starts as NUMBER and never changes. Trial 1 waits for a signal. Usage: trial.py NUMBER"""
import os
import pathlib
import sys
import time

import lightning
import torch

number = float(sys.argv[1])


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor(number))

    def training_step(self, batch, index):
        if number == 1 and index == 1:
            with pathlib.Path("waiting").open("a") as file:
                file.write("\n")
            time.sleep(20)
        return self.weight * batch.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0)


devices = int(os.environ["LOCAL_WORLD_SIZE"])
trainer = lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    devices=devices,
    num_nodes=int(os.environ["WORLD_SIZE"]) // devices,
    max_epochs=1,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
model = Model()
trainer.fit(model, torch.utils.data.DataLoader(torch.ones(12)))
print(f"rank {trainer.global_rank} on node {trainer.node_rank} has {model.weight.item():g}", flush=True)
