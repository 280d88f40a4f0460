"""Weight decay, as a penalty on the predictor."""

from ibfast._util.checks import Shape
from ibfast.networks import BUILT_IN, FullyConnected, Layered, Model
from ibfast.solvers import Decay, Lp, checked_penalty, plain_basis


def convex_decay(net: Model, shape: Shape, decay: float, fits: bool) -> Decay | None:
    """Half the decay times the cost of a predictor, if that is known to be convex."""
    if not isinstance(net, Layered) or type(net) not in BUILT_IN.values() or net.depth > 2:
        return None
    if fits and isinstance(net, FullyConnected):  # real targets need one more rank than leads
        inputs, *hidden = net._widths(shape)
        if hidden and hidden[0] < min(inputs, net.outputs):
            return None
    if (penalty := Lp(2) if net.depth == 1 else net.penalty(shape)) is None:
        return None
    norm = checked_penalty(penalty)._geometry_on(plain_basis(shape, net._outputs, net.intercept))
    return Decay(norm, decay / (1 + getattr(net, "tied", False)), 2 // net.depth)
