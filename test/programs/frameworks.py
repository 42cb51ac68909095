"""Sums a number from each rank through PyTorch, Lightning or JAX. Usage: frameworks.py FRAMEWORK NUMBER MEETING"""
import os
import subprocess
import sys

framework, number, meeting = sys.argv[1], int(sys.argv[2]), sys.argv[3]

if framework == "torch":
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    total = torch.tensor(number)
    dist.all_reduce(total)
    rank, size = dist.get_rank(), dist.get_world_size()
elif framework == "lightning":
    import torch
    from lightning_fabric import Fabric

    devices = int(os.environ["LOCAL_WORLD_SIZE"])
    nodes = int(os.environ["WORLD_SIZE"]) // devices
    fabric = Fabric(accelerator="cpu", strategy="ddp", devices=devices, num_nodes=nodes)
    fabric.launch()
    total = fabric.all_reduce(torch.tensor(number), reduce_op="sum")
    rank, size = fabric.global_rank, fabric.world_size
else:
    import jax
    from jax.experimental import multihost_utils

    if "SLURM_JOB_ID" in os.environ:
        jax.distributed.initialize()
    else:
        jax.distributed.initialize(num_processes=int(os.environ["WORLD_SIZE"]), process_id=int(os.environ["RANK"]))
    total = multihost_utils.process_allgather(jax.numpy.array(number)).sum()
    rank, size = jax.process_index(), jax.process_count()

print(f"rank {rank} of {size} is {os.environ['COSTEP_RANK']} sum {int(total)}", flush=True)
# Every group stays open until the ranks of all steps have come this far.
subprocess.run(["meet", meeting], check=True)
