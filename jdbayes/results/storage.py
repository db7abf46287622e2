"""A fit as one netCDF file: ArviZ's groups, and one more from which the fit is rebuilt."""

import json
import os
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np
import xarray as xr

from jdbayes.inference.run import Run
from jdbayes.models import Model
from jdbayes.posterior.report import reported
from jdbayes.results.encoding import Arrays, NotEncodable, decode, encode
from jdbayes.results.queries import time_coords

FORMAT = 2
OWN_GROUP = "jdbayes"
# These follow from the run.
_DERIVED = ("unconstrained_posterior", "observed_data", "constant_data")


def _own_group(run: Run) -> xr.Dataset:
    # The whitening served the sampler. Only its layout of the sites is needed to read the draws.
    space = replace(run.space, whitening=replace(run.space.whitening, scale={}, blocks={}))
    try:
        encode(space.model, {})
    except NotEncodable:
        space = replace(space, model=None)  # type: ignore[arg-type]
    arrays: Arrays = {}
    text = json.dumps(encode(replace(run, space=space), arrays))
    variables = {n: ([f"{n}_{axis}" for axis in range(a.ndim)], a) for n, a in arrays.items()}
    return xr.Dataset(variables, attrs={"run": text})


def save(run: Run, idata: xr.DataTree, path: str | os.PathLike) -> None:
    # netCDF has no time zones or periods, so the times are kept with the run alone.
    groups = {
        name: group.to_dataset().drop_vars(["time", "path"], errors="ignore")
        for name, group in idata.children.items()
        if name not in _DERIVED
    }
    tree = xr.DataTree.from_dict(groups | {OWN_GROUP: _own_group(run)})
    tree.attrs = idata.attrs | {"jdbayes_format": FORMAT, "jdbayes_version": version("jdbayes")}
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        tree.to_netcdf(draft := Path(folder, "fit.nc"), engine="h5netcdf")
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)


@jax.enable_x64(True)
def _with_model(run: Run, model: Model | None) -> Run:
    if model is None and run.space.model is None:
        raise ValueError(
            "This fit's model holds functions or priors that a file cannot. Build it again, and "
            "pass it: jd.load(path, model)."
        )
    if model is None:
        return run
    run = replace(run, space=replace(run.space, model=model))
    try:
        again = reported(run.space, run.theta[:, :8], run.points)
        same = all(np.allclose(v, run.report[k][:, :8], 1e-6, 0) for k, v in again.items())
    except (KeyError, TypeError, ValueError, AttributeError):
        same = False
    if not same:
        raise ValueError(
            "This is not the model that was fitted: it gives other curves at the draws."
        )
    return run


def load(path: str | os.PathLike, model: Model | None) -> tuple[Run, dict[str, xr.Dataset]]:
    """The run, and the groups that were saved with it."""
    with open(path, "rb") as file:
        try:
            tree = xr.load_datatree(file, engine="h5netcdf")
            if (found := int(tree.attrs["jdbayes_format"])) <= FORMAT:
                own = tree[OWN_GROUP].to_dataset()
                arrays = {str(name): array.to_numpy() for name, array in own.items()}
                run = decode(json.loads(own.attrs["run"]), arrays)
        except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
            raise ValueError(
                f"{path} is not a fit saved by jdbayes, or it is truncated or damaged."
            ) from error
    if found > FORMAT:
        raise ValueError(f"{path} has format {found}, and this jdbayes reads {FORMAT}. Upgrade it.")
    groups = {name: node.to_dataset() for name, node in tree.children.items() if name != OWN_GROUP}
    times = time_coords(run.transitions)
    return _with_model(run, model), {
        name: group.assign_coords(times)
        if group.sizes.get("time") == len(run.transitions)
        else group
        for name, group in groups.items()
    }
