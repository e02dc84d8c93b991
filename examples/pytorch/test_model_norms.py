import pytest
import torch
import torch.nn.functional as F
from test_ops import FLOATS, assert_rounds_to, assert_same_bits, ops, quantize, randn, reference

EPS = 1e-6


@pytest.mark.parametrize("dtype", FLOATS)
def test_l2_norm(dtype):
    x, gamma = randn(3, 5, 131, dtype=dtype), randn(131, dtype=dtype)
    exact = x.double() / (x.double().norm(dim=-1, keepdim=True) + 0.5)
    assert_rounds_to(ops.l2_norm(x, gamma, 0.5), exact * gamma.double())
    assert_rounds_to(ops.l2_norm(x, None, 11.5, True), F.normalize(x.double(), dim=-1, eps=11.5))


@pytest.mark.parametrize("dtype", FLOATS)
def test_gemma_rms_norm(dtype):
    x, weight = randn(7, 2304, dtype=dtype), randn(2304, dtype=dtype)
    exact = reference("rms_norm", x, 1 + weight.double(), eps=EPS)
    assert_rounds_to(ops.gemma_rms_norm(x, weight), exact)


@pytest.mark.parametrize("groups", [1, 4])
@pytest.mark.parametrize("gate_first", [False, True])
@pytest.mark.parametrize("tokens", [slice(None), slice(3)])
def test_gated_rms_norm_on_slices(groups, gate_first, tokens):
    x, z = randn(2, 5, 1024)[:, tokens].chunk(2, -1)
    weight, gate = randn(512), F.silu(z.double())
    inner = (x.double() * gate if gate_first else x).unflatten(-1, (groups, -1))
    exact = reference("rms_norm", inner, eps=EPS).flatten(-2) * weight.double()
    y = ops.gated_rms_norm(x, z, weight, EPS, gate_first, groups)
    assert_rounds_to(y, exact if gate_first else exact * gate)


def rotate(x, cos, sin, interleaved):
    pairs = cos.shape[-1]
    a, b = (
        (slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2))
        if interleaved
        else (slice(pairs), slice(pairs, 2 * pairs))
    )
    cos, sin, y = cos.double().unsqueeze(-2), sin.double().unsqueeze(-2), x.clone()
    y[..., a] = x[..., a] * cos - x[..., b] * sin
    y[..., b] = x[..., b] * cos + x[..., a] * sin
    return y


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("size", "pairs"), [(128, 64), (96, 24)])
def test_qk_norm_on_a_fused_buffer(interleaved, size, pairs):
    qkv = randn(2, 9, 12, size)
    parameters = randn(size), randn(2, 9, pairs), randn(2, 9, pairs)
    q, before = qkv[:, :, :8], qkv.clone()
    exact = rotate(reference("rms_norm", q, parameters[0], eps=EPS), *parameters[1:], interleaved)

    wide = q.float()
    ops.qk_norm_in_place(wide, *(each.float() for each in parameters), EPS, interleaved)
    fused = ops.qk_norm_fp8(q, *parameters, EPS, interleaved)
    for got, expected in zip(fused, quantize(wide), strict=True):
        assert_same_bits(got, expected)

    ops.qk_norm_in_place(q, *parameters, EPS, interleaved)
    assert_rounds_to(q, exact)
    assert_same_bits(qkv[:, :, 8:], before[:, :, 8:])


@pytest.mark.parametrize("leading", [(), (3,), (3, 7)])
def test_ada_layer_norm(leading):
    x, residual = randn(3, 7, 1152), randn(3, 7, 1152)
    gate, scale, shift = randn(*leading, 3 * 1152).chunk(3, -1)

    def spread(table):
        return table.double().reshape(*leading, *[1] * (2 - len(leading)), -1)

    def exact(rows):
        return reference("layer_norm", rows, 1 + spread(scale), spread(shift), EPS)

    assert_rounds_to(ops.ada_layer_norm(x, scale, shift), exact(x))
    y, total = ops.gated_add_ada_layer_norm(x, gate, residual, scale, shift)
    assert_rounds_to(total, x.double() * spread(gate) + residual.double())
    assert_rounds_to(y, exact(total))

    codes, scales = quantize(
        ops.ada_layer_norm(x.float(), scale.float(), shift.float()).view(-1, 128)
    )
    for got, expected in zip(ops.ada_layer_norm_fp8(x, scale, shift), (codes, scales), strict=True):
        assert_same_bits(got, expected)


LAYOUTS = [torch.contiguous_format, torch.channels_last]
UNET = [(2, 320, 64, 64), (2, 960, 64, 64), (2, 640, 32, 32), (2, 1920, 16, 16), (2, 2560, 8, 8)]
VAE = [(1, 512, 64, 64), (1, 256, 256, 256), (1, 128, 512, 512)]


@pytest.mark.parametrize("layout", LAYOUTS, ids=["first", "last"])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", UNET + VAE)
def test_group_norm_at_stable_diffusions_shapes(layout, dtype, shape):
    means, weight, bias = (randn(shape[1], dtype=dtype) for _ in range(3))
    x = (randn(*shape, dtype=dtype) + means[:, None, None] + 1).contiguous(memory_format=layout)
    exact = F.group_norm(x.double(), 32, weight.double(), bias.double())
    y = ops.group_norm(x, 32, weight, bias)
    assert y.stride() == x.stride()
    assert_rounds_to(y, exact)
    assert_rounds_to(ops.group_norm(x, 32, weight, bias, silu=True), F.silu(exact))


@pytest.mark.parametrize("layout", LAYOUTS, ids=["first", "last"])
def test_instance_norm_to_fp8(layout):
    x, scale = randn(3, 6, 5, 7).contiguous(memory_format=layout), torch.tensor(0.01, device="cuda")
    wide = ops.group_norm(x.float(), 6)
    assert_rounds_to(wide, F.instance_norm(x.double()))
    assert_same_bits(ops.group_norm(x, 6, scale=scale), ops.quantize_static(wide, scale))


def test_huge_rows_under_a_graph():
    x = randn(3, 1 << 20)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = ops.layer_norm(x)
    for _ in range(2):
        x.copy_(randn(3, 1 << 20))
        graph.replay()
        assert_rounds_to(y, reference("layer_norm", x))


def test_empty_batches():
    assert ops.ada_layer_norm(randn(3, 0, 8), randn(3, 8), randn(8)).shape == (3, 0, 8)
    assert ops.group_norm(randn(0, 4, 5), 2).shape == (0, 4, 5)


def test_bad_arguments_are_named():
    x, weight = randn(2, 6, 8), randn(8)
    for call, message in [
        (lambda: ops.group_norm(x, 4), "groups"),
        (lambda: ops.group_norm(x, 2, weight), "weight"),
        (lambda: ops.gated_rms_norm(x, x, weight, groups=3), "x"),
        (lambda: ops.ada_layer_norm(x, randn(3, 8), weight), "scale"),
        (lambda: ops.ada_layer_norm(x, weight, weight.cpu()), "shift"),
        (lambda: ops.qk_norm_fp8(x, weight, randn(2, 6, 4), randn(2, 4)), "cos"),
    ]:
        with pytest.raises(ValueError, match=f"rowfuse: {message}"):
            call()


ARGUMENTS = {
    "l2_norm": [],
    "gemma_rms_norm": [(16,)],
    "gated_rms_norm": [(3, 4, 16), (16,)],
    "qk_norm_in_place": [(16,), (3, 8), (3, 8)],
    "qk_norm_fp8": [(16,), (3, 8), (3, 8)],
    "ada_layer_norm": [(3, 16), (3, 16)],
    "ada_layer_norm_fp8": [(3, 16), (3, 16)],
    "gated_add_ada_layer_norm": [(3, 16), (3, 4, 16), (3, 16), (3, 16)],
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_opcheck(name):
    arguments = tuple(randn(*shape) for shape in [(3, 4, 16), *ARGUMENTS[name]])
    results = torch.library.opcheck(getattr(ops, name).default, arguments)
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("layout", LAYOUTS, ids=["first", "last"])
def test_opcheck_group_norm(layout):
    x = randn(2, 6, 4, 5).contiguous(memory_format=layout)
    results = torch.library.opcheck(ops.group_norm.default, (x, 3, randn(6)))
    assert set(results.values()) == {"SUCCESS"}
