"""Self-tuning HMC and the learning coefficient, beside nutpie and BlackJAX, compiled beforehand."""

import dataclasses
import itertools
import time

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import nutpie
import pytest
from nutpie.compiled_pyfunc import from_pyfunc

import ibfast as ib
from ibfast import langevin as lv

jax.config.update("jax_enable_x64", True)

TABLE, CHAINS = "HMC", 4


def adapted(log_density, x0, burn_in, draws, kind=blackjax.nuts, **options):
    """Window adaptation and then draws. On one core, chains in turn beat chains under vmap."""

    def chain(key):
        first, second = jax.random.split(key)
        window = blackjax.window_adaptation(kind, log_density, **options)
        (state, settings), _ = window.run(first, x0, burn_in)
        kernel = kind(log_density, **settings)

        def step(state, key):
            state, _ = kernel.step(key, state)
            return state, state.position

        return jax.lax.scan(step, state, jax.random.split(second, draws))[1]

    run = jax.jit(lambda keys: jax.lax.map(chain, keys))
    return lambda: np.asarray(run(jax.random.split(jax.random.key(0), CHAINS)))


def judged(draws):
    blank = lv.sample(lv.Quadratic(1), [0], lv.SGLD(1), steps=1)
    return dataclasses.replace(blank, draws=draws)


def with_nutpie(rows, precision):
    """NUTS in Rust, with its low-rank metric. The density is in NumPy, whose exp is vectorised."""
    columns, dim = np.ascontiguousarray(rows.T), rows.shape[1]

    def log_density(x):
        margins = x @ columns
        tails = np.exp(-abs(margins))
        value = np.minimum(margins, 0).sum() - np.log1p(tails).sum() - precision * (x @ x) / 2
        return value, columns @ (np.where(margins > 0, tails, 1) / (1 + tails)) - precision * x

    def expander(*seeds):
        return lambda x: {"x": x}

    model = from_pyfunc(dim, lambda: log_density, expander, [np.dtype(float)], [(dim,)], ["x"])
    options = {"tune": 500, "draws": 1000, "chains": CHAINS, "cores": 1, "seed": 0}
    options |= {"low_rank_modified_mass_matrix": True, "save_warmup": False, "progress_bar": False}
    return lambda: nutpie.sample(model, **options).posterior["x"].to_numpy()


@pytest.mark.long
@pytest.mark.parametrize("name", ["wells", "200 features with a common offset"])
def test_effective_draws(race, data_path, name):
    if name == "wells":
        table = np.genfromtxt(data_path("wells.csv"), delimiter=",", skip_header=1)
        X, y, scale = np.column_stack([np.ones(len(table)), table[:, :-1]]), table[:, -1], None
    else:
        random = np.random.default_rng(0)
        X, y, scale = 5 + random.normal(size=(500, 200)), random.integers(2, size=500), 0.1
    rows, potential = X * (2 * y[:, None] - 1), lv.LogisticRegression(X, y, prior_scale=scale)
    start, precision = np.zeros(X.shape[1]), scale**-2 if scale else 0

    def ours():
        return lv.sample(potential, start, lv.HMC(), steps=1500, burn_in=500, chains=CHAINS)

    def log_density(x):
        return jax.nn.log_sigmoid(rows @ x).sum() - precision * (x @ x) / 2

    peers, own = {"nutpie": with_nutpie(rows, precision)}, ours()
    # BlackJAX is several times faster with a full metric, which 500 draws fit only to few features.
    if name == "wells":
        peers["BlackJAX NUTS"] = adapted(
            log_density, jnp.asarray(start), 500, 1000, is_mass_matrix_diagonal=False
        )
    work = {"ibfast": own.ess.min()}
    for peer, draw in peers.items():
        other = judged(draw())
        shift = (own.draws - other.draws).mean(axis=(0, 1)) / other.draws.std(axis=(0, 1))
        assert abs(shift).max() < 0.1
        work[peer] = other.ess.min()
    race(TABLE, f"An effective draw, {name}", ours, peers, target=3, per=work, rounds=3, warm=True)


def linear(widths, rank):
    net = ib.FullyConnected(len(widths) - 1, width=widths[1:-1], outputs=widths[-1])
    layers = [np.eye(m, rank) @ np.eye(rank, n) for m, n in itertools.pairwise(widths)]
    target = np.linalg.multi_dot(layers)
    y = target if widths[-1] > 1 else target[:, 0]
    loss = lv.NetworkLoss(net, np.eye(widths[0]), y, loss="squared")
    return loss, np.concatenate([layer.ravel() for layer in layers]), target


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:the draws cannot be trusted")  # those of the short run
def test_time_to_an_error_bar(race):
    loss, x, target = linear([10, 10, 10], 5)

    def log_density(w):
        first, second = w.reshape(2, 10, 10)
        return -1e4 * jnp.sum((first @ second - target) ** 2) / 2 - jnp.sum((w - x) ** 2) / 2

    def ours():
        return lv.learning_coefficient(loss, x, beta=1e4, tolerance=0.02, chains=CHAINS)

    # Given our burn-in and our fewest draws, whether or not its chains then agree.
    nuts = adapted(log_density, jnp.asarray(x), 80, 40)
    # Short trajectories get the error bar soonest, but never show that the chains have left x.
    short = adapted(log_density, jnp.asarray(x), 80, 40, blackjax.hmc, num_integration_steps=20)
    for value in (ours().value, 1e4 * loss.value(nuts()).mean(), 1e4 * loss.value(short()).mean()):
        assert value == pytest.approx(47, rel=0.06)
    row, options = "(10, 10, 10) to 2%", {"target": 5, "warm": True, "rounds": 3}
    race(TABLE, row, ours, {"BlackJAX NUTS": nuts}, **options)
    sampler = lv.HMC(leaps=20)

    def ours_short():
        tempered = 1e4 * loss + lv.Quadratic(1, x)
        return loss.value(
            lv.sample(tempered, x, sampler, steps=120, burn_in=80, chains=CHAINS).draws
        )

    assert 1e4 * ours_short().mean() == pytest.approx(47, rel=0.06)
    race(
        TABLE, f"{row}, 20 leapfrog steps, unmixed", ours_short, {"BlackJAX HMC": short}, **options
    )


MOST_SECONDS = 60


def by_quadrature(width, beta):
    """The exact estimate for two square layers of width 1 or 2 that fit a target of 0.

    The second layer is Gaussian given the first, which then counts only by its singular values.
    """
    values = np.meshgrid(*[np.geomspace(1e-12, 10, 2000)] * width)
    squares = np.square(values)
    mass = np.prod(values * np.exp(-squares / 2) * (1 + beta * squares) ** (-width / 2), axis=0)
    mass *= abs(squares[0] - squares[1]) if width == 2 else 1
    return np.average(width / 2 * (1 - 1 / (1 + beta * squares)).sum(axis=0), weights=mass)


# Widths, rank, beta, and the coefficient by the formula of Aoyagi (2024).
LIMITS = [
    ([5, 4, 5], 2, 1e4, 10.5),
    ([10, 10, 10], 5, 1e4, 47),
    ([8, 3, 6], 1, 1e4, 11.5),
    ([22, 22, 22], 10, 1e4, 224),
    ([6, 4, 5, 7], 2, 1e4, 14),
    ([4, 4, 4, 4], 0, 1e6, 5.5),  # the approach is slow: at 1e5 the estimate is 5.2% short
    ([18, 18, 18, 18], 9, 1e4, 148.5),
    ([5, 5, 5, 5, 5], 3, 1e5, 12),
    ([7, 6, 5, 6, 7], 4, 1e4, 21),
    ([15, 15, 15, 15, 15], 12, 1e4, 111),
]


@pytest.mark.long
@pytest.mark.parametrize(
    ("widths", "rank", "beta", "exact", "allowed"),
    [([w] * 3, 0, beta, None, 0.02) for w in (1, 2) for beta in (1e2, 1e3, 1e4, 1e6)]
    + [(*case, 0.05) for case in LIMITS],
)
def test_accuracy(report, widths, rank, beta, exact, allowed):
    exact, start = exact or by_quadrature(widths[0], beta), time.process_time()
    found = lv.learning_coefficient(*linear(widths, rank)[:2], beta=beta)
    off, seconds = found.value / exact - 1, time.process_time() - start
    met = "met" if seconds <= MOST_SECONDS else "MISSED"
    text = f"{off:+.1%}  {seconds:.0f} s ({MOST_SECONDS} s {met})  {found}"
    report("Learning coefficients", f"{widths}, rank {rank}, beta {beta:g}", text)
    assert found.converged
    assert abs(off) < allowed
