"""Finds the native form of any model, a user's subclass included."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.differences import sample_of
from ibfast.networks._callbacks import OwnModelForm, OwnNetworkForm
from ibfast.networks._form import Form
from ibfast.networks._interface import Model, Weights
from ibfast.networks._layered import Layered
from ibfast.networks._matrix import MatrixFactorization
from ibfast.networks._network import Network
from ibfast.networks._nonlinear import NonLinear
from ibfast.networks._verify import require_linear, verify


def checked_model(net: object) -> Model:
    if not isinstance(net, Model):
        hint = "; wrap it as ibfast.torch.Model(net)" if hasattr(net, "named_parameters") else ""
        raise TypeError(
            f"net is {net!r:.60}; expected a network such as ib.Convolutional(depth=2), or an "
            f"instance of ib.Model{hint}"
        )
    return net


def checked_network(net: object) -> Network:
    if not isinstance(model := checked_model(net), Network):
        raise TypeError(
            f"net is {net!r:.60}, which is not linear; expected an ib.Network. For any model, use "
            "ib.train and ib.compare"
        )
    return model


def require_readable(net: Model, examples: NDArray[Any]) -> None:
    """Refuse a matrix's entries, but for the one network that reads them."""
    if not (isinstance(net, MatrixFactorization) and _is_native(net)):
        np.asarray(examples)


def bind(
    net: Model,
    examples: NDArray[Any],
    layers: Weights,
    *,
    plainly: bool = False,
    adaptive: bool = False,
    checked: bool = True,
) -> Form:
    """The form of `net`, for such examples and for weights shaped like `layers`.

    With `plainly` the flat weights are the layers' own entries, laid end to end. If `adaptive`,
    they may depend on the examples. If `checked`, a user's own code is tried out near those
    weights.
    """
    shape, shapes = examples.shape[1:], [layer.shape for layer in layers]
    form: Form
    require_readable(net, examples)
    own: Form | None = net._own_form(examples, checked)
    if own:
        return own
    if isinstance(net, Layered) and _is_native(net):
        form = net._whole_form(shape, plainly=plainly or (net._computed_basis and not adaptive))
        if checked and type(net).forward is not Network.forward and shapes == form.shapes:
            require_linear(net, examples[sample_of(len(examples))], layers)
        return form
    kind = type(net)
    if isinstance(net, NonLinear) and (kind.forward, kind.gradient) == (
        NonLinear.forward,
        NonLinear.gradient,
    ):
        return net._fitted_to(layers)._stack(shape).form(examples if adaptive else None)
    sample = examples[sample_of(len(examples))]
    if isinstance(net, Network):
        form = OwnNetworkForm(net, shape, shapes)
        if checked and type(net).forward is not Network.forward:
            require_linear(net, sample, layers)
    else:
        form = OwnModelForm(net, sample, layers)
    if checked:
        verify(net, form, sample, form.pack("weights", layers))
    return form


def _is_native(net: Layered) -> bool:
    """Whether the network is built in, or a subclass that computes the same map."""
    same = (type(net).predictor, type(net).backward) == (Layered.predictor, Layered.backward)
    if net.intercept and not same:
        raise ValueError(
            f"{type(net).__name__} has its own predictor or backward, which leave the intercept "
            "out; subclass ib.Model instead"
        )
    return same
