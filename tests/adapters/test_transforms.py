"""The layers under PyTorch's transforms and compilers, beside its own convolutions."""

import io
import itertools

import pytest

import ibfast as ib

torch = pytest.importorskip("torch")
func, forward_ad, close = torch.func, torch.autograd.forward_ad, torch.testing.assert_close

# PyTorch's compilers use parts of it that it has deprecated.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch",
    "ignore::FutureWarning:torch",
    "ignore::FutureWarning:copyreg",
)


def draw(*shapes, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return tuple(torch.randn(shape, generator=generator, dtype=torch.float64) for shape in shapes)


@pytest.fixture(autouse=True)
def never_handed_over(monkeypatch):
    monkeypatch.setattr(ib.torch._drop_in, "_is_faster", lambda *_: True)


def layers(ndim=1, dtype=torch.float64):
    options = {"padding": "same", "padding_mode": "circular", "dtype": dtype}
    theirs = getattr(torch.nn, f"Conv{ndim}d")(2, 3, 3, **options)
    ours = getattr(ib.torch, f"CircularConv{ndim}d")(2, 3, 3, dtype=dtype)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def rolled(x, w):
    return sum(w[..., k, None] * x.roll(-k, -1) for k in range(w.shape[-1])) / x.shape[-1] ** 0.5


# Ours, the same in PyTorch's own operations, and the operands' shapes.
PAIRS = {
    "circular_conv": (lambda x, w: ib.torch.circular_conv(x, w), rolled, (2, 5), (3, 1, 2)),
    "conv_layer": (
        lambda x, w: ib.torch.conv_layer(x, w),
        lambda x, w: rolled(x[:, None], w).sum(2),
        (2, 2, 5),
        (3, 2, 2),
    ),
    "convolve": (
        lambda x, w: ib.torch.convolve(x, w, "causal"),
        lambda x, w: x * w[:, :1] + torch.nn.functional.pad(x[:, :-1], (1, 0)) * w[:, 1:],
        (2, 3),
        (1, 2),
    ),
    "conv1d": (
        lambda x, w: ib.torch.conv1d(x, w, None, 2, 1, 1, 2),
        lambda x, w: torch.nn.functional.conv1d(x, w, None, 2, 1, 1, 2),
        (2, 2, 5),
        (4, 1, 2),
    ),
}
BOTH = (0, 1)


def dual(f):
    def tangent(x, w):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()), w)).tangent

    return tangent


def forward_over_backward(f):
    def tangents(x, w):
        with forward_ad.dual_level():
            duals = [
                forward_ad.make_dual(one.clone().requires_grad_(), one.cos()) for one in (x, w)
            ]
            gradients = torch.autograd.grad(f(*duals), duals)
            return [forward_ad.unpack_dual(one).tangent for one in gradients]

    return tangents


def backward_over(f):
    def gradients(*operands):
        operands = [one.clone().requires_grad_() for one in operands]
        return torch.autograd.grad(f(*operands), operands)

    return gradients


TRANSFORMS = {
    "grad": lambda f: func.grad(f, BOTH),
    "jvp": lambda f: lambda x, w: func.jvp(f, (x, w), (x.cos(), w.sin())),
    "dual": dual,
    "forward over backward": forward_over_backward,
    "backward over forward": lambda f: backward_over(dual(f)),
    "backward over grad": lambda f: backward_over(lambda *a: func.grad(f)(*a).square().sum()),
    "functionalize": lambda f: func.functionalize(func.grad(f, BOTH)),
    "linearize": lambda f: lambda x, w: func.linearize(f, x, w)[1](x.cos(), w.sin()),
    "vectorized": lambda f: lambda *a: torch.autograd.functional.hessian(f, a, vectorize=True),
    "third order": lambda f: func.jacfwd(func.jacfwd(func.grad(f, 1)), 1),
} | {
    f"{outer.__name__} of {inner.__name__}": lambda f, a=outer, b=inner: a(b(f, BOTH), BOTH)
    for outer, inner in itertools.product([func.jacfwd, func.jacrev], repeat=2)
}


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr Node")  # within linearize
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", PAIRS)
def test_transforms(name, transform):
    *functions, x, w = PAIRS[name]
    losses = [lambda x, w, f=f: f(x, w).sin().sum() for f in functions]
    close(*(TRANSFORMS[transform](loss)(*draw(x, w)) for loss in losses))


@pytest.mark.parametrize("size", [0, 3])
@pytest.mark.parametrize("axes", [(0, None), (None, 1), (2, 0)], ids=str)
@pytest.mark.parametrize("name", PAIRS)
def test_vmap(name, axes, size):
    ours, theirs, *shapes = PAIRS[name]
    operands = draw(
        *(s if a is None else (*s[:a], 3, *s[a:]) for s, a in zip(shapes, axes, strict=True))
    )
    part = [v if a is None else v.narrow(a, 0, size) for v, a in zip(operands, axes, strict=True)]

    def mapped(f, operands):
        def with_gradients(x, w):
            y, pull = func.vjp(f, x, w)
            return y, *pull(y)

        return func.vmap(with_gradients, axes)(*operands)

    close(mapped(ours, part), tuple(one[:size] for one in mapped(theirs, operands)))


def test_vmap_does_not_convolve_its_batch():
    with pytest.raises(ValueError, match=r"x has shape \(\)"):
        func.vmap(ib.torch.circular_conv)(*draw((4,), (4, 2)))


@pytest.mark.parametrize("mapped", ["weight", "bias", "input"])
def test_gradients_of_each_member(mapped):
    def gradients(layer):
        def loss(values):
            parameters = {name: values[name] for name in ("weight", "bias")}
            return func.functional_call(layer, parameters, values["input"]).sin().sum()

        values = dict(layer.state_dict(), input=draw((2, 4, 5))[0])
        values[mapped] = draw((3, *values[mapped].shape))[0]
        axes = {name: 0 if name == mapped else None for name in values}
        return func.vmap(func.grad(loss), (axes,))(values)

    close(*map(gradients, layers(2)))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("circular_conv", (1, "ortho", "center", None)),
        ("convolve", (1, "full", None)),
        ("conv_layer", ("ortho", "center", None)),  # as older exported programs call it
        ("conv_layer", (None, "first", None, 1, [2], [1], "valid", [0, 3])),
    ],
)
def test_opcheck(name, options):
    x, w = (one.requires_grad_() for one in draw(*PAIRS[name][2:]))
    forward, backward = (getattr(torch.ops.ibfast, name + end) for end in ("", "_backward"))
    torch.library.opcheck(forward.default, (x, w, *options))
    grad = forward(x, w, *options).detach().requires_grad_()
    torch.library.opcheck(backward.default, (x, w, grad, *options))


def with_gradients(layer, x):
    y = layer(x := x.clone().requires_grad_())
    return y, torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])


def exported(layer, x):
    sizes = {0: torch.export.Dim("batch"), 2: torch.export.Dim("length")}
    file = io.BytesIO()
    torch.export.save(torch.export.export(layer, (x,), dynamic_shapes=[sizes]), file)
    return torch.export.load(io.BytesIO(file.getvalue())).module()


TRACERS = {
    "make_fx": lambda layer, x: torch.fx.experimental.proxy_tensor.make_fx(layer)(x),
    "symbolic_trace": lambda layer, x: torch.fx.symbolic_trace(layer),
    "export": exported,
    "compile": lambda layer, x: torch.compile(
        layer, fullgraph=True, dynamic=True, backend="aot_eager"
    ),
}


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_holds_on_other_input(tracer):
    (ours, theirs), (seen, new) = layers(), draw((4, 2, 7), (5, 2, 9))
    close(with_gradients(TRACERS[tracer](ours, seen), new), with_gradients(theirs, new))


@pytest.mark.parametrize("transform", ["jvp", "dual", "jacfwd of jacrev"])
def test_transforms_compile(transform):
    *functions, x, w = PAIRS["circular_conv"]
    ours, theirs = (TRANSFORMS[transform](lambda x, w, f=f: f(x, w).sin().sum()) for f in functions)
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    close(compiled(*draw(x, w)), theirs(*draw(x, w)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
def test_autocast(dtype):
    x = draw((4, 2, 7))[0].to(dtype)
    with torch.autocast("cpu"):
        found = [
            with_gradients(one, x) for one in layers(1, torch.promote_types(dtype, torch.float))
        ]
    assert found[0][0].dtype == (dtype if dtype == torch.float64 else torch.bfloat16)
    close(*found, rtol=0.03, atol=0.1)  # a few roundings to 8 bits, in sums of 28 terms
