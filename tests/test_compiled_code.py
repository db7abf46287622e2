import jax.numpy as jnp
import numpy as np
import pytest

from jdbayes import compiled_code
from jdbayes.compiled_code import compiled


def peak(x, pace, xp=jnp):
    """A program of several kernels."""
    return xp.sort(xp.sin(pace * x + xp.arange(9.0))).cumsum().max()


@pytest.mark.skipif(not compiled_code.LIMIT.exists(), reason="the limit is Linux's")
def test_a_process_that_keeps_compiling_stays_within_its_mappings(monkeypatch, tmp_path, float64):
    program = compiled(peak, "pace")
    program(0.3, 0)
    held = compiled_code.mappings()
    program(0.3, 1)
    limit = held + 8 * (compiled_code.mappings() - held)
    (tmp_path / "limit").write_text(f"{limit}\n")
    monkeypatch.setattr(compiled_code, "LIMIT", tmp_path / "limit")
    monkeypatch.setattr(compiled_code, "_held_after_clearing", held)
    for pace in range(2, 12):
        assert float(program(0.3, pace)) == pytest.approx(peak(0.3, pace, np))
    assert compiled_code.mappings() <= limit
