"""The flow to long times, from SciPy's integrators and the networks' plain gradients.

Up to `SWITCH` the flow is integrated as it stands. By then the overlapping examples have reached
their best margins. From there on it is projected so as to hold those, on the log of the time.
"""

import numpy as np
from helpers import flat
from scipy import linalg, optimize, special
from scipy.integrate import solve_ivp

SWITCH = 1e7


def margin_rows(X, y, outputs):
    """One for each example or, with several outputs, for each lead of its class over another."""
    if outputs == 1:
        return X * y[:, None]
    units = np.eye(outputs)
    pairs = ((x, own, k) for x, own in zip(X, y, strict=True) for k in range(outputs) if k != own)
    return np.array([np.kron(units[own] - units[k], x) for x, own, k in pairs])


def separable_rows(rows):
    """Those that some predictor gets right while it gets none wrong."""
    count, size = rows.shape
    costs, bounds = np.r_[np.zeros(size), -np.ones(count)], [(None, None)] * size + [(0, 1)] * count
    found = optimize.linprog(costs, np.c_[-rows, np.eye(count)], np.zeros(count), bounds=bounds)
    return found.x[size:] > 0.5


def log_slopes(margins, loss, outputs):
    if loss == "exponential":
        return -margins
    leads = margins.reshape(-1, max(outputs - 1, 1))
    return (-leads - np.logaddexp(0, special.logsumexp(-leads, axis=1, keepdims=True))).ravel()


class Reference:
    def __init__(self, net, start):
        self.net, self.start = net, start
        self.shape = np.shape(net.predictor(start))
        self.outputs = self.shape[0] if len(self.shape) > 1 else 1

    def layers(self, values):
        parts = np.split(values, np.cumsum([layer.size for layer in self.start])[:-1])
        return [part.reshape(one.shape) for part, one in zip(parts, self.start, strict=True)]

    def predictor(self, values):
        return self.net.predictor(self.layers(values)).ravel()

    def gradient(self, values, upstream):
        return flat(self.net.backward(self.layers(values), upstream.reshape(self.shape)))

    def fit(self, X, y, time):
        """Under the squared loss. The targets are projected, so that the residuals vanish."""
        fitted = X @ np.linalg.lstsq(X, y, rcond=1e-10)[0]

        def slope(_, values):
            return self.gradient(values, (fitted - X @ self.predictor(values)) @ X)

        return _integrate(slope, (0, min(time, SWITCH)), flat(self.start))

    def classify(self, rows, loss, time):
        def slope(_, values):
            logs = log_slopes(rows @ self.predictor(values), loss, self.outputs)
            return self.gradient(values, np.exp(logs) @ rows)

        values = _integrate(slope, (0, min(time, SWITCH)), flat(self.start))
        free = separable_rows(rows)
        if time <= SWITCH or not free.any():
            return values
        held = linalg.orth(rows[~free].T, rcond=1e-10).T

        def projected(log_time, values):
            logs = log_slopes(rows @ self.predictor(values), loss, self.outputs)[free]
            move = self.gradient(values, np.exp(np.minimum(log_time + logs, 50)) @ rows[free])
            normals = np.array([self.gradient(values, row) for row in held]).reshape(-1, len(move))
            return move - normals.T @ np.linalg.solve(normals @ normals.T, normals @ move)

        return _integrate(projected, np.log([SWITCH, time]), values)


def _integrate(slope, span, start):
    found = solve_ivp(slope, span, start, "LSODA", rtol=1e-8, atol=1e-9)
    assert found.success
    return found.y[:, -1]
