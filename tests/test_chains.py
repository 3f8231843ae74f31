"""Random chains of public calls, beside a plain Python model. The steps are in chains/.

`COLOPS_SEEDS=1000:3000 pytest tests/test_chains.py` runs other seeds, and `COLOPS_SEEDS=17:18` one.
"""

import os

import pytest
from chains.model import STEPS, Chain
from chains.move_steps import new_table

import colops

SEEDS = range(*map(int, os.environ.get("COLOPS_SEEDS", "0:80").split(":")))
QUICK_SEEDS = 12  # the others are marked `large`
LENGTH = 30


def run_steps(chain):
    for step in [new_table, *chain.random.choices(list(STEPS), list(STEPS.values()), k=LENGTH)]:
        chain.log.append(step.__name__)
        for twin in step(chain) or ():
            chain.keep(twin)
    chain.log.append("the check of all live tables")
    for twin in chain.live:
        twin.check()


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.large] * (n >= QUICK_SEEDS)) for n in SEEDS])
def test_a_chain_of_calls_agrees_with_the_model(seed, context, tmp_path):
    chain = Chain(seed)
    limits = {"host_limit": chain.random.choice([2**14, 2**30]), "spill_folder": tmp_path} if chain.memory_limit else {}
    try:
        with colops.Context(context.device, memory_limit=chain.memory_limit, **limits):
            run_steps(chain)
    except BaseException as error:  # pytest's own failures are not `Exception`s
        error.add_note("\n  ".join([f"COLOPS_SEEDS={seed}:{seed + 1} repeats this chain:", *chain.log]))
        raise
