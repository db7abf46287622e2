"""Daubechies' scaling function and wavelet, exactly, at dyadic points."""

from functools import cache

import numpy as np
import pywt

from jdbayes.numerics import Floats


def _filters(family: str) -> Floats:
    wavelet = pywt.Wavelet(family)
    return np.sqrt(2) * np.array([wavelet.rec_lo, wavelet.rec_hi])


def support(family: str) -> int:
    """Both functions vanish outside [0, support]."""
    return _filters(family).shape[1] - 1


def refinement(family: str, coarse: range, fine: range) -> Floats:
    """Matrices (2, fine, coarse) that write phi(x - k), then psi(x - k), in the phi(2x - l)."""
    filters, offset = _filters(family), np.array(fine)[:, None] - 2 * np.array(coarse)
    return filters[:, offset % filters.shape[1]] * ((offset >= 0) & (offset < filters.shape[1]))


@cache
def dyadic_values(family: str, resolution: int) -> Floats:
    """phi and psi at the multiples of 2^-resolution, over their support."""
    integers = range(support(family) + 1)
    # phi(i) is the sum over j of taps[2i - j] phi(j).
    backward = range(0, -len(integers), -1)
    values, vectors = np.linalg.eig(refinement(family, backward, backward)[0].T)
    phi = vectors[:, np.argmin(np.abs(values - 1))].real
    both = np.array([phi / phi.sum()])
    for level in range(resolution):
        shifted = [np.pad(both[0], (k << level, (integers[-1] - k) << level)) for k in integers]
        both = _filters(family) @ shifted
    return both


def overlaps(family: str, resolution: int) -> tuple[Floats, Floats]:
    """For phi and psi, the largest sum of magnitudes over all shifts; and that of their slopes."""
    values = dyadic_values(family, resolution)
    parts = values[:, :-1], np.diff(values) * 2**resolution
    heights, slopes = (np.abs(p).reshape(2, support(family), -1).sum(1).max(1) for p in parts)
    return heights, slopes
