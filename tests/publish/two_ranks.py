"""`python -m tests.publish.two_ranks <folder>` trains in two processes, and saves with DCP as torchtitan does."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Shard, distribute_tensor, init_device_mesh


def train(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    dist.init_process_group("gloo", init_method=(folder / "meeting").as_uri(), rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    torch.manual_seed(0)
    # Seven rows are split unevenly, and a single one leaves the second rank nothing.
    model = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.BatchNorm1d(7), torch.nn.Linear(7, 1))
    fully_shard(model, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(4, 5)).square().sum().backward()
    optimizer.step()
    weights, state = get_state_dict(model, optimizer)
    weights["by_column"] = distribute_tensor(torch.randn(3, 9).bfloat16(), mesh, [Shard(1)])
    others = {"optimizer": state, "train_state": {"step": torch.tensor(20)}, "dataloader": {"seen": {1, 2}}}
    checkpoint.save(weights | others, checkpoint_id=folder / "run/checkpoint/step-20")
    whole = {name: one.full_tensor() if isinstance(one, DTensor) else one for name, one in weights.items()}
    if rank == 0:
        torch.save(whole, folder / "whole.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(train, (Path(sys.argv[1]),), nprocs=2, start_method="fork")
