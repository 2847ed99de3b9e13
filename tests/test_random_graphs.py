"""The quick share of the random search; `python -m random_graphs` is the long one."""

import pytest

from random_graphs.judge import Setup, check_seed

BATCH = 100


@pytest.mark.parametrize("first", range(0, 600, BATCH))
def test_random_graphs_keep_their_answers_and_claimed_shapes(first):
    outcomes = [check_seed(seed, Setup.of(seed)) for seed in range(first, first + BATCH)]
    assert sum(fired is not None for fired in outcomes) > 0.9 * BATCH
