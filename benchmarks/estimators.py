"""One adapter for each library. Each imports its own, so a missing library costs only its rows."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_value
from scipy import integrate, stats

import jdbayes as jd
from benchmarks import baseline


class Task(NamedTuple):
    path: np.ndarray
    dt: float
    states: np.ndarray  # where estimates are wanted
    large: float  # the size above which jumps are counted
    formula: Callable  # the true drift, read only by an estimator marked `told`
    seed: int


class Estimate(NamedTuple):
    """Values at the task's states, or constants. None where a library has no such estimate."""

    drift: np.ndarray | None = None
    sigma: np.ndarray | float | None = None
    rate: np.ndarray | float | None = None


class Estimator(NamedTuple):
    fit: Callable  # from a task and one setting's keywords to an Estimate
    module: str  # imported before the clock starts
    estimands: tuple  # keys of `libraries.truths`; of several, the nearest counts
    settings: tuple = ({},)
    told: bool = False
    largest: float = np.inf


def grid(**options):
    return tuple(dict(zip(options, each, strict=True)) for each in product(*options.values()))


def fit_jdbayes(task):
    fit = jd.fit(task.path, dt=task.dt, seed=task.seed, progress=False)
    at = task.states
    curves = fit.drift(at), fit.sigma(at), fit.jump_rate(at, above=task.large)
    return Estimate(*(curve.mean(("chain", "draw")).values for curve in curves))


def fit_baseline(task):
    _, draws = baseline.run(
        task.path[:-1], task.path[1:], task.dt, seed=task.seed, states=task.states
    )
    mean = draws.mean((0, 1))
    return Estimate(mean[:-2], *mean[-2:])


def fit_kramersmoyal(task, width):
    from kramersmoyal import km

    moments, (centres,) = km(task.path, powers=2, bw=width * task.path.std())
    first, second = (np.interp(task.states, centres, each) / task.dt for each in moments[1:])
    return Estimate(first, np.sqrt(2 * second))  # `km` divides each moment by its order's factorial


def fit_jumpdiff(task, width, correction):
    import jumpdiff

    centres, moments = jumpdiff.moments(
        task.path, bw=width * task.path.std(), correction=correction
    )
    first, second = (np.interp(task.states, centres[:, 0], m[:, 0]) / task.dt for m in moments[1:3])
    variance, rate = jumpdiff.jump_amplitude(moments)[0], jumpdiff.jump_rate(moments)[0] / task.dt
    return Estimate(first, np.sqrt(np.maximum(second - rate * variance, 0)), rate)


@jax.enable_x64(True)
def fit_sfi(task, method, degree, sparse=False):
    from SFI import OverdampedLangevinInference, TrajectoryCollection
    from SFI.bases import monomials_up_to

    data = TrajectoryCollection.from_arrays(X=task.path[:, None], dt=task.dt)
    inference = OverdampedLangevinInference(data)
    basis = monomials_up_to(order=degree, dim=1, rank="vector")
    if method == "flow":  # its advice for coarse sampling without measurement noise
        inference.infer_force(basis, n_substeps=2, eiv=False)
    else:
        inference.compute_diffusion_constant("MSD" if method == "KM" else "WeakNoise")
        inference.infer_force_linear(basis, preset=method)
    if sparse:
        inference.sparsify_force(criterion="PASTIS")
    drift = inference.force_inferred(jnp.asarray(task.states[:, None]))
    return Estimate(np.ravel(drift), np.sqrt(2 * inference.diffusion_average.item()))


def fit_jump_diffusion(task, law):
    """Its drift is one constant, which is no estimate of a curve."""
    from jump_diffusion import distributions
    from jump_diffusion.estimation import JumpDiffusionEstimator

    jumps = getattr(distributions, f"{law}Jump")()
    found = JumpDiffusionEstimator(np.diff(task.path), task.dt, jumps).estimate()["parameters"]
    sizes = task.large * np.geomspace(1, 1000, 4000)
    share = integrate.trapezoid(jumps.pdf(sizes, found) + jumps.pdf(-sizes, found), sizes)
    return Estimate(None, found["sigma"], share * found["jump_prob"] / task.dt)


def fit_pymle(task, density, start):
    """The drift is a + b x + c f(x), for the true f. Sigma starts from the sd or from the MAD."""
    from pymle.core import TransitionDensity
    from pymle.core.Model import Model1D
    from pymle.ctmc.Generator1D import Generator1D
    from pymle.ctmc.StateSpace import StateSpace
    from pymle.fit.AnalyticalMLE import AnalyticalMLE
    from pymle.fit.Minimizer import ScipyMinimizer

    class Model(Model1D):
        def drift(self, x, t):
            return self.params[0] + self.params[1] * x + self.params[2] * task.formula(x, np)

        def diffusion(self, x, t):
            return np.full(np.shape(x), self.params[3])

    model, changes = Model(has_constant_diffusion=True), np.diff(task.path)
    step = changes.std() if start == "sd" else stats.median_abs_deviation(changes, scale="normal")
    bounds = [(-20, 20)] * 3 + [(0.01, 20)]
    minimizer = ScipyMinimizer("L-BFGS-B", tol=1e-9, options={"maxiter": 200, "eps": 1e-5})
    if density == "CTMC":
        from pymle.ctmc.CTMCEstimator import CTMCEstimator  # only this one needs Numba

        space = StateSpace.from_sample(task.path, is_positive=False, N_states=150)
        generator = Generator1D(model)
        generator.states = space.states
        estimator = CTMCEstimator(*space.bin_path(task.path), task.dt, generator, bounds, minimizer)
    else:
        transition = getattr(TransitionDensity, f"{density}Density")(model)
        estimator = AnalyticalMLE(task.path, bounds, task.dt, transition, minimizer)
    model.params = estimator.estimate_params(np.array([0, 0, 0.5, step / np.sqrt(task.dt)])).params
    return Estimate(model.drift(task.states, 0), model.params[3])


@jax.enable_x64(True)
def fit_dynestyx(task, scheme, draws=300):
    """Its SDEs have no jumps. The drift is a line plus 10 Gaussian bumps of a learned height."""
    import dynestyx as dsx
    from dynestyx.inference.configs import discretizer

    path, config = task.path, getattr(discretizer, f"{scheme}Config")()
    centres, gap = np.linspace(path.min(), path.max(), 10, retstep=True)
    sigma = np.diff(path).std() / np.sqrt(task.dt)
    pull = sigma**2 / path.std()  # about the drift that holds such noise to such a spread

    def features(x):
        bumps = jnp.exp(-0.5 * ((x - centres) / (1.5 * gap)) ** 2)
        return jnp.concatenate([jnp.ones(1), (x - path.mean()) / path.std(), bumps])

    def model():
        height = numpyro.sample("height", dist.LogNormal(np.log(pull), 1))
        scales = jnp.r_[2 * pull, 2 * pull, jnp.full(10, height)]
        weights = numpyro.sample("weights", dist.Normal(0, scales))
        noise = numpyro.sample("sigma", dist.LogNormal(np.log(sigma), 1))
        dynamics = dsx.DynamicalModel(
            dist.MultivariateNormal(path[:1], np.eye(1)),
            dsx.ContinuousTimeStateEvolution(
                drift=lambda x, u, t: (features(x) @ weights)[None],
                diffusion=dsx.FullDiffusion(noise * jnp.eye(1)),
            ),
            dsx.DiracIdentityObservation(),
        )
        # The states are seen exactly, so the path's density is the likelihood, with no filter.
        density = dsx.log_prob(
            dsx.discretize_dynamics(dynamics, config),
            state_path_params=jnp.asarray(path[:, None]),
            state_path_param_times=task.dt * np.arange(len(path)),
        )
        numpyro.factor("path", density)

    first = init_to_value(values={"height": pull, "weights": np.zeros(12), "sigma": sigma})
    nuts = NUTS(model, init_strategy=first, dense_mass=True, max_tree_depth=6)
    mcmc = MCMC(nuts, num_warmup=draws, num_samples=draws, progress_bar=False)
    mcmc.run(jax.random.key(task.seed))
    mean = {name: np.mean(values, 0) for name, values in mcmc.get_samples().items()}
    drift = jax.vmap(features)(task.states[:, None]) @ mean["weights"]
    return Estimate(np.asarray(drift), float(mean["sigma"]))


# Epanechnikov bandwidths, in sds of the series. Both libraries' Gaussian kernels give NaN.
WIDTHS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.8, 1.3, 2, 3, 5)
ESTIMATORS = {
    "jdbayes": Estimator(fit_jdbayes, "jdbayes", ("parts",)),
    "baseline": Estimator(fit_baseline, "numpyro", ("parts",), largest=5000),
    "kramersmoyal": Estimator(fit_kramersmoyal, "kramersmoyal", ("totals",), grid(width=WIDTHS)),
    "jumpdiff": Estimator(
        fit_jumpdiff, "jumpdiff", ("moments",), grid(width=WIDTHS, correction=(True, False))
    ),
    "sfi": Estimator(
        fit_sfi,
        "SFI",
        ("totals",),
        grid(method=("KM", "clean"), degree=(1, 3, 5, 7))
        + grid(method=("KM", "clean"), degree=(7,), sparse=(True,))
        + grid(method=("flow",), degree=(1, 3, 5)),
    ),
    "jump-diffusion-estimation": Estimator(
        fit_jump_diffusion,
        "jump_diffusion",
        ("parts",),
        grid(law=("Normal", "SkewNormal", "Kou", "StudentT", "SGED")),
    ),
    # It floors each density, which can drop the jumps from its likelihood and leave the parts.
    "pymle": Estimator(
        fit_pymle,
        "pymle.fit.AnalyticalMLE",
        ("totals", "parts"),
        grid(density=("Euler", "ShojiOzaki", "Kessler", "CTMC"), start=("sd", "MAD")),
        told=True,
    ),
    "dynestyx": Estimator(
        fit_dynestyx,
        "dynestyx",
        ("totals",),
        grid(scheme=("EulerMaruyama", "LocalLinearization")),
        largest=5000,
    ),
}
