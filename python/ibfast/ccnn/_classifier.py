"""The scikit-learn estimator."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ibfast._problem.labels import label_array, listing
from ibfast._util import checks, formats, frames, storage
from ibfast._util.arrays import dense
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats, Shape
from ibfast._util.threads import resolve_threads
from ibfast.ccnn import _layer
from ibfast.ccnn._features import Images
from ibfast.ccnn._fit import Chunks, fit_layers
from ibfast.ccnn._plan import Plan, plan_layers
from ibfast.ccnn._scale import Scale
from ibfast.ccnn._store import memory_size

_T = TypeVar("_T")
PerLayer: TypeAlias = _T | Sequence[_T | None] | None
_ARRAYS = {"allow_nd": True, "ensure_all_finite": False}


class CCNNClassifier(
    ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator
):
    """A convolutional network whose layers are each the solution of a convex problem.

    A layer maps patches to kernel features, pools them, and minimises the softmax loss under a
    bound on the coefficients' nuclear norm. Their leading singular vectors are its filters.

    Each setting from `patch_size` to `max_iter` is one value, or a list with one per layer. None
    picks a default that suits the data: signals, grey images or colour images. The manual's page on
    convexified CNNs lists them.

    Pixels may be on any scale, if it is the same in `fit` and afterwards. Examples that are
    plainly on another, such as 0 to 1 after 0 to 255, are refused.

    Parameters
    ----------
    n_layers : int
    patch_size, stride, padding : int, optional
        Patches are square, and padding is zeros.
    pool_size, pool_stride : int, optional
        Of the average pooling. By default windows are 2 wide and do not overlap.
    regions : int, optional
        The scores see the pooled features averaged over at most so many overlapping regions a
        side. The next layer still receives every pooled position.
    kernel : {"relu", "rbf", "linear"}, optional
        A whitened patch's features: two-sided ReLUs of its likeness to patches drawn from the data,
        or random Fourier features of ``exp(-gamma |z - z'|**2)``. Or else the patch itself.
    gamma : float, optional
        Giving it makes "rbf" the default kernel.
    n_features : int, optional
    radius : float, optional
        The bound on the nuclear norm. Its default grows as the root of the number of examples. In
        the last layer it is larger where the features are too weak to fit the data within that.
    n_filters : int, optional
        The channels that the next layer, or `transform`, receives.
    normalize : bool, optional
        Remove each patch's mean and contrast. By default on images, unless "linear".
    tol : float
        Stop once the duality gap is at most this share of the objective.
    max_iter : int
        The most passes over the features.
    quick : bool
        Stop once the loss is level, in a fraction of the passes. A layer's `duality_gap` is still
        true, but may be far above `tol`, and `converged` is then False without a warning.
    mirror : bool
        Average each example's features with those of its left-right mirror image.
    skip : bool, optional
        Let the last layer see the earlier layers' features too; by default, on colour images. All
        layers then have the same regions: the fewest that any has.
    image_shape : tuple of int, optional
        Of one example, if `X` holds flattened images. Otherwise its rows are signals.
    channel_axis : int, optional
        Of `X`, where it has four axes: -1 or 3, or 1. By default it is the last, and a shape that
        suggests otherwise, such as (N, 3, 32, 32), is refused.
    max_memory : str or int
        The bytes that stored features may take, or fewer if the process cannot have so many. The
        rest go to a temporary file.
    threads : int, optional
    random_state : int, RandomState or Generator, optional
    progress : bool, optional

    Attributes
    ----------
    classes_ : ndarray
    layers_ : list of Layer
        Each has its `objective`, `duality_gap`, `coef`, `singular_values` and `filters`.
    n_iter_ : int
        Passes, summed over the layers.

    Examples
    --------
    >>> model = ib.ccnn.CCNNClassifier(random_state=0).fit(*ib.datasets.demo())
    >>> model.score(*ib.datasets.demo("test")) > 0.9, model.layers_[0].converged
    (True, True)
    """

    def __init__(
        self,
        n_layers: int = 1,
        *,
        patch_size: PerLayer[int] = None,
        stride: PerLayer[int] = None,
        padding: PerLayer[int] = None,
        pool_size: PerLayer[int] = None,
        pool_stride: PerLayer[int] = None,
        regions: PerLayer[int] = None,
        kernel: PerLayer[str] = None,
        gamma: PerLayer[float] = None,
        n_features: PerLayer[int] = None,
        radius: PerLayer[float] = None,
        n_filters: PerLayer[int] = None,
        normalize: PerLayer[bool] = None,
        tol: PerLayer[float] = 0.1,
        max_iter: PerLayer[int] = 1000,
        quick: bool = False,
        mirror: bool = False,
        skip: bool | None = None,
        image_shape: Shape | None = None,
        channel_axis: int | None = None,
        max_memory: str | int = "4GB",
        threads: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        progress: bool | None = None,
    ) -> None:
        self.n_layers = n_layers
        self.patch_size = patch_size
        self.stride = stride
        self.padding = padding
        self.pool_size = pool_size
        self.pool_stride = pool_stride
        self.regions = regions
        self.kernel = kernel
        self.gamma = gamma
        self.n_features = n_features
        self.radius = radius
        self.n_filters = n_filters
        self.normalize = normalize
        self.tol = tol
        self.max_iter = max_iter
        self.quick = quick
        self.mirror = mirror
        self.skip = skip
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.max_memory = max_memory
        self.threads = threads
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on (N, D) signals, (N, H, W) images, or images with channels."""
        # A fit that fails or is interrupted leaves the earlier one whole.
        fitted = copy.copy(self)
        frames.require_same_rows(X, y=y)
        examples, names = validate_data(fitted, _examples(X), _labels(y), **_ARRAYS)
        validate_data(fitted, X, skip_check_array=True)  # notes the names of any columns
        check_classification_targets(names)
        classes, labels = np.unique(names, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y has 1 class ({listing(classes)}); expected at least two")
        plans = fitted._plans(examples.shape)
        images = fitted._images(examples)
        with serial_blas():
            fitted.layers_ = fit_layers(
                plans,
                images,
                labels,
                budget=memory_size(self.max_memory),
                threads=resolve_threads(self.threads),
                random=_generator(self.random_state),
                progress=self.progress,
            )
        fitted.classes_, fitted._training_scale = classes, Scale.of(images)
        fitted._column_names = frames.column_names(X)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(fitted))
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return scores of shape (N, classes) or, of two classes, the second's lead."""
        scores = self._through(X, -1, _layer.scores)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the softmax of the scores, of shape (N, classes)."""
        return np.asarray(special.softmax(self._through(X, -1, _layer.scores), axis=1))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return a label for each example."""
        best = self._through(X, -1, _layer.scores).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy."""
        frames.require_same_rows(X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))

    def transform(self, X: ArrayLike) -> Floats:
        """Return the last filters' responses, of shape (N, positions * n_filters)."""
        responses = self._through(X, -1, _layer.outputs)
        return responses.reshape(len(responses), -1)

    def kernel_features(self, X: ArrayLike, layer: int = -1) -> Floats:
        """Return a layer's features, of shape (N, positions, features), to check its solution.

        With ``theta = coef.reshape(features, classes, positions)``, its scores are
        ``einsum("npf,fkp->nk", features, theta)``.
        """
        check_is_fitted(self)
        checks.one_of("layer", layer, range(-len(self.layers_), len(self.layers_)))
        return self._through(X, layer, _layer.kernel_features)

    def save(self, path: storage.PathLike) -> None:
        """Write the model to an .npz file, from which `ibfast.load` returns it.

        The file holds no code, so a subclass comes back as a plain `CCNNClassifier` with the same
        layers. Use `pickle` to keep the class.
        """
        check_is_fitted(self)
        settings = self._settings()
        if not isinstance(self.random_state, numbers.Integral):
            settings["random_state"] = None
        names = getattr(self, "feature_names_in_", None)
        fields = {
            "settings": settings,
            "classes": self.classes_,
            "layers": [_layer.stored_layer(layer) for layer in self.layers_],
            "example": self._example,
            "channels_first": self._channels_first,
            "columns": self.n_features_in_,
            "names": None if names is None else list(names),
            "column_names": self._column_names,
            "scale": dataclasses.asdict(self._training_scale),
        }
        storage.save(path, "CCNNClassifier", fields)

    @property
    def n_iter_(self) -> int:
        return sum(layer.n_iter for layer in self.layers_)

    @property
    def _n_features_out(self) -> int:
        return int(len(self.layers_[-1]._mean) * self.layers_[-1].filters.shape[1])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of an earlier release lacks what has been added since."""
        if "layers_" in state:
            scale = Scale(**formats.guessed_scale(state["layers_"][0]._map.gain))
            state = {"_column_names": None, "_training_scale": scale} | state
        super().__setstate__(_DEFAULTS | state)

    def _settings(self) -> dict[str, Any]:
        """Unlike `get_params`, these do not depend on a subclass's own `__init__`."""
        return {name: getattr(self, name) for name in _DEFAULTS}

    def _plans(self, shape: Shape) -> list[Plan]:
        """Check the settings against an `X` of this shape, and remember that of an example."""
        found = shape[1:]
        self._example = _example_shape(self.image_shape, found)
        self._channels_first = _channels_first(self.channel_axis, self._example)
        memory_size(self.max_memory)
        _, *image, channels = self._images(np.zeros((1, *found))).shape
        return plan_layers(self._settings(), shape[0], tuple(image), channels)

    def _images(self, X: NDArray[Any]) -> Images:
        shape = self._example
        flat = X.shape[1:] == (math.prod(shape),)
        X = checks.examples(X.reshape(len(X), *shape) if flat else X, shape=shape)
        if X.ndim == 4:
            return np.moveaxis(X, 1, -1) if self._channels_first else X
        return X[:, None, :, None] if X.ndim == 2 else X[..., None]

    def _through(self, X: ArrayLike, depth: int, finish: Callable[..., Floats]) -> Floats:
        """Pass chunks of `X` to `finish`, with the layers up to `depth`."""
        check_is_fitted(self)
        # scikit-learn checks names only if they are text, and only if it saw them in `fit`.
        if self._column_names and not hasattr(self, "feature_names_in_"):
            X = dense("X", frames.by_name("X", X, self._column_names))
        examples = _examples(X)
        # An image may come flat or whole, which scikit-learn's count of columns would refuse.
        if len(self._example) == 1 or hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        images = self._images(examples)
        self._training_scale.check(images)
        threads, plans = resolve_threads(self.threads), [one._map.plan for one in self.layers_]
        parts = []
        with serial_blas():
            for chunk in Chunks(images, plans):
                parts.append(finish(self.layers_[: depth + 1 or None], chunk, threads))
                if len(parts) == 1:
                    checks.require_memory("the result", 2 * len(images) * parts[0][0].size)
        return np.concatenate(parts)


_DEFAULTS = {
    name: parameter.default
    for name, parameter in inspect.signature(CCNNClassifier).parameters.items()
}
_MOST_COLOURS = 4  # channels of an ordinary image, with transparency


def _examples(X: ArrayLike) -> NDArray[Any]:
    array = dense("X", X)
    # scikit-learn reads numbers from text, and has its own words for what else is no number.
    with contextlib.suppress(TypeError):
        array = checks.real_array("X", array)
    return np.asarray(check_array(array, input_name="X", **_ARRAYS))


def _labels(y: ArrayLike | None) -> NDArray[Any] | None:
    """Checked here, to name a bad label's row. A wrong shape is left to scikit-learn."""
    if y is None:
        return None
    labels = dense("y", y)
    if labels.ndim and labels.size == len(labels):
        return label_array(labels, len(labels)).reshape(labels.shape)
    return labels


def _example_shape(given: Shape | None, found: Shape) -> Shape:
    if given is None:
        if len(found) > 3 or 0 in found:
            raise ValueError(f"X has examples of shape {found}; expected signals or images")
        return found
    if np.ndim(given) != 1 or len(given) not in (2, 3):
        raise ValueError(f"image_shape is {given!r}; expected (H, W), or three sizes with channels")
    shape = tuple(checks.integer("image_shape", size, least=1) for size in given)
    if found not in (shape, (math.prod(shape),)):
        raise ValueError(f"image_shape is {shape}, but X has examples of shape {found}")
    return shape


def _channels_first(axis: int | None, example: Shape) -> bool:
    if checks.one_of("channel_axis", axis, (None, -1, 3, 1)) is None and len(example) == 3:
        first, middle, last = example
        if last > _MOST_COLOURS and (first <= _MOST_COLOURS or first != middle == last):
            raise ValueError(
                f"X has examples of shape {example}, whose channels seem to come first; give "
                f"channel_axis=1 (--channel-axis 1) if they do, or -1 for {last} channels"
            )
    return axis == 1


def _generator(state: object) -> np.random.Generator:
    if isinstance(state, np.random.Generator):
        return state
    if state is None or isinstance(state, np.random.RandomState):
        state = check_random_state(state).randint(2**31)
    return np.random.default_rng(checks.integer("random_state", state, least=0))


def restore_classifier(fields: storage.Fields) -> CCNNClassifier:
    settings = fields["settings"]  # an earlier file may hold those of a subclass too
    model = CCNNClassifier(**{name: settings[name] for name in settings.keys() & _DEFAULTS})
    model.image_shape = None if model.image_shape is None else tuple(model.image_shape)
    model.classes_, model.n_features_in_ = fields["classes"], fields["columns"]
    model.layers_ = [_layer.restore_layer(layer) for layer in fields["layers"]]
    model._example, model._channels_first = tuple(fields["example"]), fields["channels_first"]
    model._training_scale, model._column_names = Scale(**fields["scale"]), fields["column_names"]
    if fields["names"] is not None:
        model.feature_names_in_ = np.array(fields["names"], object)
    return model
