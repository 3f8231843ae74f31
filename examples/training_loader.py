"""Trains a PyTorch model on more data than the memory limit. `python -m examples.training_loader [SCALE]`"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

import colops

WIDTH, CATEGORIES = 64, ["conifer", "broadleaf", "palm", "a tree of no known kind"]


def write_data(path, rows):
    """Each category's embeddings lie around a centre of its own."""
    random = np.random.default_rng(0)
    labels, centres = random.integers(0, len(CATEGORIES), rows), random.normal(size=(len(CATEGORIES), WIDTH))
    embeddings = (centres[labels] + random.normal(size=(rows, WIDTH))).astype(np.float32)
    table = colops.table({"embedding": embeddings, "category": pa.array(CATEGORIES).take(labels)})
    colops.write_parquet(table, path, row_group_size=rows // 100)


def train(path, epochs=2):
    import torch

    limit = path.stat().st_size // 2
    with colops.Context(memory_limit=limit) as context:
        model, categories = torch.nn.Linear(WIDTH, len(CATEGORIES), device=context.device), colops.KeyIndex(CATEGORIES)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        loader = colops.Loader(path, 1024, shuffle=True, buffer_bytes=limit // 2, drop_last=True)
        for epoch in range(epochs):
            loader.set_epoch(epoch)
            for batch in loader:
                embeddings = torch.from_dlpack(batch["embedding"])  # no copy
                labels = torch.from_dlpack(categories.find(batch["category"]))
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(scores := model(embeddings), labels).backward()
                optimizer.step()
    print(f"On {context.device}: the last batch is {(scores.argmax(1) == labels).float().mean():.0%} right.")
    print(f"The file has {path.stat().st_size:,} bytes, and the memory limit was {limit:,}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_data(path := Path(folder, "trees.parquet"), int(2_000_000 * float(sys.argv[1] if sys.argv[1:] else 0.5)))
        train(path)
