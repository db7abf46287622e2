"""Whether a series has jumps, by how much they improve its leave-one-out predictions."""

import warnings
from typing import NamedTuple

import numpy as np
import xarray as xr

# Below SLIGHT, a gain is within what chance gives. A few large jumps make the standard error as
# large as the gain, so above DECISIVE that is not asked.
SLIGHT, DECISIVE = 4.0, 12.0


class JumpEvidence(NamedTuple):
    """The `gain` in expected log predictive density over a diffusion, with its standard error."""

    gain: float
    standard_error: float

    @classmethod
    def of(cls, with_jumps: xr.DataTree, without: xr.DataTree) -> "JumpEvidence":
        import arviz as az  # it is slow to import

        with warnings.catch_warnings():
            # A diffusion's weights fail at the very jumps. That flatters it, which is safe.
            warnings.filterwarnings("ignore", "Estimated shape parameter")
            ours, theirs = (
                az.loo(tree, pointwise=True).elpd_i.values for tree in (with_jumps, without)
            )
        return cls(float((ours - theirs).sum()), float((ours - theirs).std() * np.sqrt(len(ours))))

    @property
    def has_jumps(self) -> bool:
        return self.gain > np.clip(2 * self.standard_error, SLIGHT, DECISIVE)

    def __bool__(self) -> bool:
        return self.has_jumps

    def __repr__(self) -> str:
        gain = f"{self.gain:.1f} ± {self.standard_error:.1f} in leave-one-out log density"
        if not self.has_jumps:
            return f"No evidence of jumps: they gain {gain} over a diffusion."
        return (
            f"There are jumps: they gain {gain} over a diffusion. Changing volatility would also "
            "give such a gain, so see fit.check()."
        )
