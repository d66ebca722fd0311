"""Trains PyTorch's twin of training.R on 4000 of MNIST's digits, and tests it on 1000 others.

Usage: training.py FOLDER DEVICE CSV

CSV has a row of 784 pixels and a label for each digit. The data, its order and the first weights are
saved in FOLDER, so that both sides start alike.
"""

import importlib
import sys
import time
from pathlib import Path
from typing import Any

np = importlib.import_module("numpy")
torch = importlib.import_module("torch")
nn, F = torch.nn, torch.nn.functional

EPOCHS, BATCH, TRAINING = 10, 50, 4000


def new_network() -> Any:
    first = [nn.Conv2d(1, 16, 5, bias=False), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(16, 32, 5, bias=False), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Dropout(0.25), nn.Linear(512, 10))


def main(folder: Path, device: str, csv: str) -> None:
    torch.manual_seed(1)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    rows = torch.from_numpy(np.loadtxt(csv, np.float32, delimiter=","))
    rows = rows[torch.randperm(len(rows))]
    images, labels = rows[:, :-1].reshape(-1, 1, 28, 28) / 255, rows[:, -1].long()
    order = torch.cat([torch.randperm(TRAINING) for _ in range(EPOCHS)]).reshape(-1, BATCH)
    first = new_network().state_dict()
    arrays = {"images": images, "labels": labels, "order": order.int(), **first}
    np.savez(folder / "training.npz", **{name: own.numpy() for name, own in arrays.items()})
    images, labels, order = images.to(device), labels.to(device), order.to(device)
    seconds, accuracies = [], []
    for _ in range(3):
        start = time.perf_counter()
        network = new_network().to(device)
        network.load_state_dict(first)
        adam = torch.optim.Adam(network.parameters(), lr=0.002)
        for batch in order:
            adam.zero_grad()
            F.cross_entropy(network(images[batch]), labels[batch]).backward()
            adam.step()
        with torch.inference_mode():
            guesses = network.eval()(images[TRAINING:]).argmax(1)
        accuracies.append((guesses == labels[TRAINING:]).float().mean().item())
        seconds.append(time.perf_counter() - start)
    print("peer training", BATCH, f"{1000 * np.median(seconds):.0f} {np.mean(accuracies):.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
