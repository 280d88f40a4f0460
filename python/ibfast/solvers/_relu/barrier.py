"""The Newton system for the least cost of neurons whose patterns are given.

Where a neuron's sign is against an example's label, its term is concave and is kept exactly. Where
it is with the label, the neuron is held on or off, which can only understate the margin. In a fit,
each neuron is confined to the cone of its pattern. With g[j, n] = sign[j] label[n] dual[n], the
dual is

    maximise levels @ dual,    subject to |c[j] @ rows| <= 1 for each neuron j, where

    c >= g   for a concave term, or one that is on in a cone,
    c <= 0   for a concave term, or one that is off in a cone,
    c = g or 0   for one that is held on or off.

Margins also need dual >= 0. The bound |dual| <= radius lets constraints be missed at a high price,
so that a few neurons are enough to start. The barrier is minus the log of the objective over a
weight, plus minus the log of each slack. The gradient of a ball's term is that neuron's vector, up
to a factor.
"""

from collections.abc import Iterator

import numpy as np

from ibfast._problem.dense import TAKE_FEWER, NormalEquations
from ibfast._util.checks import Floats, require_memory
from ibfast.solvers._methods import central_path
from ibfast.solvers._relu.program import Neurons, Program

_BALANCE = 1  # of the balls' barriers against all the others; see `least_norm`
_LOWEST = 1e-12


class _Terms:
    """What kind each pair of a neuron and an example is. Arrays are (neurons, examples)."""

    def __init__(self, program: Program, neurons: Neurons, radius: float) -> None:
        self.rows, self.axes = program.reduced()
        count, size = self.rows.shape
        require_memory(
            "two ReLU layers", (6 * len(neurons.signs) * (size + 4) + 4 * count) * count, TAKE_FEWER
        )
        self.program, self.signs, self.radius = program, neurons.signs, radius
        self.sides, on = (
            np.outer(neurons.signs, program.labels),
            neurons.vectors @ program.rows.T > 0,
        )
        self.lower, self.upper = (on, ~on) if program.equal else (self.sides < 0,) * 2
        self.free = self.lower | self.upper
        self.held_on = on & ~self.free
        slacks = self.lower.sum() + self.upper.sum() + count * (not program.equal)
        self.boost = max(1.0, _BALANCE * slacks / (len(on) + 1))
        self.count = slacks + self.boost * (len(on) + 1)

    def start(self) -> Floats:
        dual = self.program.levels if self.program.equal else np.ones(len(self.rows))
        wanted = self.sides * dual
        inside = np.where(self.lower, wanted + np.abs(dual).mean(), -np.abs(dual).mean())
        c = np.where(self.free, inside if self.program.equal else wanted / 2, self.held_on * wanted)
        reach = max(np.linalg.norm(c @ self.rows, axis=1).max(), np.linalg.norm(dual) / self.radius)
        return np.append(dual, c[self.free]) / (2 * float(reach))

    def at(self, position: Floats, level: float) -> "NeuronCentre | None":
        dual, count = position[: len(self.rows)], len(self.rows)
        wanted = self.sides * dual
        c = self.held_on * wanted
        c[self.free] = position[count:]
        pulls = c @ self.rows
        rooms = 1 - np.append(np.vecdot(pulls, pulls), dual @ dual / self.radius**2)
        above, below = np.where(self.lower, c - wanted, np.inf), np.where(self.upper, -c, np.inf)
        least = self.program.levels @ dual if self.program.equal else dual.min()
        if not (least > 0 and rooms.min() > 0 and above.min() > 0 and below.min() > 0):
            return None
        return NeuronCentre(self, level / self.count, dual, pulls, rooms, 1 / above, 1 / below)


class NeuronCentre(central_path.BarrierPoint):
    def __init__(
        self,
        terms: _Terms,
        weight: float,
        dual: Floats,
        pulls: Floats,
        rooms: Floats,
        up: Floats,
        down: Floats,
    ) -> None:
        """`up` and `down` are the inverse slacks of c's lower and upper bounds."""
        self._terms, self._pulls, self._up, self._down = terms, pulls, up, down
        self.dual, self.rooms = dual, rooms[:-1]
        self.gain = float(terms.program.levels @ dual)
        self._price = 1 / (weight * self.gain)
        self._vectors = pulls * (2 * terms.boost / self.rooms[:, None])
        self._hidden = self._vectors @ terms.rows.T
        self._stiffness = 2 * terms.boost / (terms.radius**2 * rooms[-1])
        self._floors = np.zeros_like(dual) if terms.program.equal else 1 / dual
        self._own = self._stiffness * dual - self._floors - self._price * terms.program.levels
        self._in_c = self._hidden - up + down
        in_dual = self._own + (terms.sides * (up + terms.held_on * self._hidden)).sum(axis=0)
        self.gradient = np.append(in_dual, self._in_c[terms.free])

    def newton(self) -> Floats:
        """Eliminate c, and then each neuron's vector, which leaves a system in the multipliers.

        A neuron's block spans more orders of magnitude than Cholesky's method holds, so it is the
        QR factorisation of that block's root.
        """
        terms, up, down, pulls = self._terms, self._up, self._down, self._pulls
        rows, size = terms.rows, terms.rows.shape[1]
        self._roots = np.divide(1, np.hypot(up, down), out=np.zeros_like(up), where=terms.free)
        shares = (up * self._roots) ** 2 + terms.held_on  # of a change in g, that c follows
        rooms = self.rooms[:, None, None]
        wider = rooms + 2 * np.vecdot(pulls, pulls)[:, None, None]
        along = 2 * pulls[:, :, None] * pulls[:, None] / (wider + np.sqrt(rooms * wider))
        balls = np.sqrt(rooms / (2 * terms.boost)) * (np.eye(size) - along)
        axes, self._blocks = np.linalg.qr(np.hstack([self._roots[:, :, None] * rows, balls]))
        self._axes, self._follows = axes[:, : len(rows)], terms.sides * shares
        self._coupling = np.linalg.solve(self._blocks.mT, rows.T * self._follows[:, None])
        diagonal = ((up * down * self._roots) ** 2).sum(axis=0) + self._floors**2 + self._stiffness
        objective = np.sqrt(self._price / self.gain) * terms.program.levels
        ball = self._stiffness / np.sqrt(terms.boost) * self.dual
        root = np.vstack([self._coupling.reshape(-1, len(rows)), objective, ball])
        self._hessian = NormalEquations([root.T], diagonal)
        kept = shares * (self._hidden + down) + (down * self._roots) ** 2 * up
        move, self._change = self._solve(
            self._own + (terms.sides * kept).sum(0), self._in_c * self._roots
        )
        self._rise = float(terms.program.levels @ move[: len(rows)]) / self.gain
        return move

    def tangent(self) -> Floats:
        return self._solve(self._price * self._terms.program.levels, np.zeros_like(self._up))[0]

    def neurons(self) -> Neurons:
        """The primal point after the Newton step."""
        vectors = self._vectors + np.linalg.solve(self._blocks, self._change[:, :, None])[:, :, 0]
        return Neurons(
            self._terms.signs, vectors @ self._terms.axes / (self._price * (1 - self._rise))
        )

    def _solve(self, in_dual: Floats, in_c: Floats) -> tuple[Floats, Floats]:
        """The step that cancels a gradient, and each neuron's change times its block."""
        inside = (in_c[:, None] @ self._axes)[:, 0]
        right = inside.ravel() @ self._coupling.reshape(inside.size, -1) - in_dual
        dual = self._hessian.solve(right)
        pulled = (self._follows * dual) @ self._terms.rows
        change = np.linalg.solve(self._blocks.mT, pulled[:, :, None])[:, :, 0] - inside
        c = self._follows * dual - self._roots * (in_c + (self._axes @ change[:, :, None])[:, :, 0])
        return np.append(dual, c[self._terms.free]), change


def centres(
    program: Program, neurons: Neurons, radius: float
) -> Iterator[tuple[float, NeuronCentre]]:
    terms = _Terms(program, neurons, radius)
    return central_path.centres(terms.at, terms.start(), 1.0, _LOWEST)
