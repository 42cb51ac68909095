"""Fits y = 2x with data-parallel PyTorch. It needs nothing of costep but the variables that --torch sets."""
import argparse
import os

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, required=True)
lr = parser.parse_args().lr

has_gpu = torch.cuda.is_available()
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpu else "cpu")
if has_gpu:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if has_gpu else "gloo")

layer = torch.nn.Linear(1, 1, bias=False).to(device)
torch.nn.init.zeros_(layer.weight)
model = torch.nn.parallel.DistributedDataParallel(layer)
optimiser = torch.optim.SGD(model.parameters(), lr=lr)
x = torch.tensor([[(dist.get_rank() + 1) / dist.get_world_size()]], device=device)
for _ in range(50):
    optimiser.zero_grad()
    (model(x) - 2 * x).square().mean().backward()
    optimiser.step()

if dist.get_rank() == 0:
    print(f"lr {lr}: weight {layer.weight.item():.2f} from {dist.get_world_size()} ranks")
dist.destroy_process_group()
