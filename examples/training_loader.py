"""Feeds PyTorch shuffled batches from more data than the memory limit. `python -m examples.training_loader [SCALE]`"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import colops

WIDTH, CATEGORIES = 64, ["conifer", "broadleaf", "palm", "a tree of no known kind"]


def batches(path, reading, *, rows, max_bytes, seed):
    """Arrays of embeddings and of category numbers. Row groups come in a random order, and so do the rows of each read.

    Another thread makes the next read, in the context `reading`, while this one is used.
    """
    xp, file = colops.current_context().array_module, colops.ParquetFile(path)
    random, categories = np.random.default_rng(seed), colops.KeyIndex(CATEGORIES)
    tables = file.iter_batches(max_bytes=max_bytes, row_groups=random.permutation(file.num_row_groups))

    def read_next():
        with reading:  # leaving it raises what was wrong with the file
            return next(tables, None)

    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(read_next)
        while (table := upcoming.result()) is not None:
            upcoming = reader.submit(read_next)
            order = xp.asarray(random.permutation(len(table)))
            for start in range(0, len(table), rows):
                batch = colops.gather(table, order[start : start + rows])
                yield batch["embedding"].to_array(width=WIDTH), categories.find(batch["category"]).to_array()
            colops.synchronize()  # raises if a list had another length, or a category was unknown


def write_data(path, rows):
    """Each category's embeddings lie around a centre of its own."""
    random = np.random.default_rng(0)
    labels, centres = random.integers(0, len(CATEGORIES), rows), random.normal(size=(len(CATEGORIES), WIDTH))
    values = (centres[labels] + random.normal(size=(rows, WIDTH))).astype(np.float32)
    lists = pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * WIDTH, values.reshape(-1))
    table = pa.table({"embedding": lists, "category": pa.array(CATEGORIES).take(labels)})
    pq.write_table(table, path, row_group_size=rows // 100, use_dictionary=["category"])


def train(path):
    import torch

    device, limit = colops.current_context().device, path.stat().st_size // 2
    model, reading = (
        torch.nn.Linear(WIDTH, len(CATEGORIES), device=device),
        colops.Context(device, "new", memory_limit=limit),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for arrays in batches(path, reading, rows=1024, max_bytes=limit // 6, seed=0):
        embeddings, labels = map(torch.from_dlpack, arrays)  # no copy
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores := model(embeddings), labels).backward()
        optimizer.step()
    print(f"On {device}: the last batch is {(scores.argmax(1) == labels).float().mean():.0%} right.")
    print(f"The file has {path.stat().st_size:,} bytes. Reading it held {reading.stats.peak_bytes:,} at most.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_data(path := Path(folder, "trees.parquet"), int(2_000_000 * float(sys.argv[1] if sys.argv[1:] else 0.5)))
        train(path)
