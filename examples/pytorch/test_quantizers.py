import numpy as np
import pytest
import torch
import torch.nn.functional as F
from rowfuse_fakes import LAYOUTS, RECIPES
from test_ops import FLOATS, assert_same_bits, ops, randn

FUSED = ["fp8_group128", "mxfp8", "nvfp4"]


def given_scale(recipe):
    return torch.tensor(0.004, device="cuda") if recipe == "nvfp4" else None


def quantize(x, recipe, layout="row_major"):
    """With everything that `dequantize` needs."""
    scale = given_scale(recipe)
    return ops.quantize(x, recipe, layout, scale) + ([] if scale is None else [scale])


def assert_same_tensors(got, expected):
    for one, other in zip(got, expected, strict=True):
        assert_same_bits(one.reshape(-1), other.reshape(-1))


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_recipe_decodes_to_its_input_in_every_layout(recipe, dtype):
    x = randn(3, 50, 400, dtype=dtype)[..., :333]
    y = ops.dequantize(quantize(x, recipe), recipe, 333, dtype)
    limit = 0.15 if RECIPES[recipe].bits == 4 else 0.07 if recipe == "mxfp6_e3m2" else 0.04
    assert torch.dist(y.float(), x.float()) < limit * x.float().norm()
    for layout in LAYOUTS if RECIPES[recipe].scope_cols else []:
        assert_same_bits(ops.dequantize(quantize(x, recipe, layout), recipe, 333, dtype, layout), y)


@pytest.mark.parametrize("recipe", RECIPES)
def test_fake_tensors_have_the_real_shapes(recipe):
    x = randn(3, 50, 333)
    fake_mode = torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True)
    for layout in LAYOUTS if RECIPES[recipe].scope_cols else ["row_major"]:
        real = quantize(x, recipe, layout)
        with fake_mode:
            fake = quantize(fake_mode.from_tensor(x), recipe, layout)
        assert [(t.shape, t.dtype) for t in fake] == [(t.shape, t.dtype) for t in real]


def test_opcheck():
    x, weight = randn(5, 2, 256), randn(256)
    cache, scales = ops.quantize(randn(9, 2, 256), "fp8_row")
    slots = torch.tensor([3, -1, 0, 8, 2], device="cuda")
    for name, arguments in {
        "quantize": (x, "int8_row_asymmetric"),
        "dequantize": (ops.quantize(x, "int4_group128"), "int4_group128", 256, torch.half),
        "glu": (x, "gelu"),
        "swiglu_quantize": (x, "fp8_group128", "column_major"),
        "rms_norm_quantize": (x, weight, "fp8_group128", x.clone()),
        "scatter_fp8": (x, cache, scales, slots),
        "gather_fp8": (cache, scales, slots, torch.bfloat16),
        "round_stochastically": (x.float(), torch.bfloat16),
    }.items():
        # The schema check compares inputs by a function that FP8 lacks.
        checks = ("test_faketensor", "test_aot_dispatch_dynamic", "test_autograd_registration")
        checks += () if name.endswith("_fp8") else ("test_schema",)
        results = torch.library.opcheck(getattr(ops, name).default, arguments, test_utils=checks)
        assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("recipe", FUSED)
def test_fused_ops_equal_their_steps(recipe):
    x, residual, weight, scale = randn(5, 2880), randn(5, 2880), randn(2880), given_scale(recipe)
    total = x + residual
    expected = ops.quantize(ops.rms_norm(total.float(), weight), recipe, "tiled", scale)
    options = {"layout": "tiled", "tensor_scale": scale}
    assert_same_tensors(ops.rms_norm_quantize(total, weight, recipe, **options), expected)
    assert_same_tensors(
        ops.rms_norm_quantize(x, weight, recipe, residual, **options), [*expected, total]
    )
    assert_same_tensors(
        ops.swiglu_quantize(x, recipe, **options),
        ops.quantize(ops.glu(x.float()), recipe, **options),
    )


@pytest.mark.parametrize("name", ["relu", "silu", "gelu", "gelu_tanh"])
def test_activations_are_as_accurate_as_pytorchs(name):
    def theirs(x):
        return F.gelu(x, approximate="tanh") if name == "gelu_tanh" else getattr(F, name)(x)

    x = 1.5 * randn(1 << 20, 1, dtype=torch.float32).clamp(-3, 3)
    exact = theirs(x.double())
    ulp = torch.exp2(exact.abs().clamp(min=1e-30).log2().floor() - 23)
    ours = ops.glu(torch.cat([x, torch.ones_like(x)], 1), name)
    our_error, their_error = (((y - exact) / ulp).abs() for y in (ours, theirs(x)))
    print(name, our_error.max(), their_error.max(), our_error.mean(), their_error.mean())
    assert our_error.mean() <= their_error.mean()
    assert our_error.max() <= their_error.max()


def test_a_paged_cache():
    x = randn(4, 3, 2, 64)[:, 1]
    cache = torch.zeros(10, 2, 64, dtype=torch.float8_e4m3fn, device="cuda")
    scales = torch.zeros(10, 2, device="cuda")
    slots = torch.tensor([7, -1, 0, 10], device="cuda")
    ops.scatter_fp8(x, cache, scales, slots)
    expected = ops.dequantize(ops.quantize(x, "fp8_row"), "fp8_row", 64, x.dtype)
    expected[1::2] = 0
    assert_same_bits(ops.gather_fp8(cache, scales, slots, x.dtype), expected)
    assert scales.any(1).nonzero().flatten().tolist() == [0, 7]


def test_mx_and_nvfp4_bytes_equal_torchaos():
    mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    nvfp4 = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor")
    from torchao.prototype.mx_formats.utils import to_blocked

    # torchao runs on the CPU, where division by a number is a division.
    x = randn(200, 1, dtype=torch.float32).mul(0.5).exp().mul(randn(200, 352)).bfloat16()
    for recipe, element, rule in [
        ("mxfp8", torch.float8_e4m3fn, mx.ScaleCalculationMode.RCEIL),
        ("mxfp8_ocp", torch.float8_e4m3fn, mx.ScaleCalculationMode.FLOOR),
        ("mxfp4", torch.float4_e2m1fn_x2, mx.ScaleCalculationMode.RCEIL),
    ]:
        scales, codes = mx.to_mx(x.cpu(), element, 32, rule)
        got = [t.view(torch.uint8).cpu() for t in ops.quantize(x, recipe, "tiled")]
        assert_same_tensors(got, [codes.view(torch.uint8), to_blocked(scales.view(torch.uint8))])

    *got, tensor_scale = ops.quantize(x, "nvfp4_computed")
    assert tensor_scale.cpu() == nvfp4.per_tensor_amax_to_scale(x.abs().max().cpu())
    scales, codes = nvfp4.nvfp4_quantize(x.cpu(), 16, tensor_scale.cpu())
    assert_same_tensors([t.view(torch.uint8).cpu() for t in got], [codes, scales.view(torch.uint8)])


MX_RECIPES = {"float6_e2m3fn": "mxfp6", "float6_e3m2fn": "mxfp6_e3m2", "float4_e2m1fn": "mxfp4"}


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", *MX_RECIPES])
def test_casts_agree_with_ml_dtypes(name):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    witness = getattr(ml_dtypes, name)
    largest = float(ml_dtypes.finfo(witness).max)
    # Every bfloat16 in range, and its neighbours among floats.
    bits = (np.arange(1 << 16, dtype=np.uint32)[:, None] << 16) + np.uint32([0, 1, 0xFFFF])
    values = bits.view(np.float32).flatten()
    values = values[np.abs(values) <= largest]
    if name == "float8_e8m0fnu":
        values = values[values >= 2.0**-126]
    x = torch.from_numpy(values).cuda()
    if name.startswith("float8"):
        got = ops.convert(x, getattr(torch, name)).float()
    else:
        # Beside the largest value, a block's scale is 1.
        recipe, blocks = MX_RECIPES[name], torch.stack([x, torch.full_like(x, largest)], 1)
        got = ops.dequantize(ops.quantize(blocks, recipe), recipe, 2, torch.float32)[:, 0]
    assert_same_bits(got.contiguous().cpu(), torch.from_numpy(values.astype(witness).astype("f")))


def test_stochastic_rounding_follows_pytorchs_generator():
    x = torch.full((3, 33333), 1 + 2**-9, device="cuda")

    def draw():
        return ops.round_stochastically(x, torch.bfloat16)

    torch.manual_seed(7)
    eager = [draw() for _ in range(4)]
    assert not torch.equal(eager[0], eager[1])
    assert eager[0].double().mean().item() == pytest.approx(1 + 2**-9, abs=5e-5)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = [draw(), draw()]
    torch.manual_seed(7)
    for expected in (eager[:2], eager[2:]):
        graph.replay()
        assert_same_tensors(captured, expected)

    generator = torch.Generator("cuda").manual_seed(7)
    assert_same_bits(ops.round_stochastically(x, torch.bfloat16, generator), eager[0])
    compiled = torch.compile(lambda: (draw(), draw()), fullgraph=True)
    assert not torch.equal(*compiled())


def test_bad_arguments_are_refused_by_name():
    x = randn(4, 64)
    codes, scales = ops.quantize(x, "mxfp8")
    for message, call in [
        ("recipe: 'fp9' is not one of: fp8_tensor", lambda: ops.quantize(x, "fp9")),
        ("layout: 'tall' is unknown", lambda: ops.quantize(x, "mxfp8", "tall")),
        ("layout: fp8_row has no groups", lambda: ops.quantize(x, "fp8_row", "tiled")),
        ("tensor_scale: nvfp4 needs it", lambda: ops.quantize(x, "nvfp4")),
        ("recipe: fused ops take", lambda: ops.swiglu_quantize(x, "int8_row")),
        ("odd width", lambda: ops.glu(x[:, :63])),
        (
            "scales: has shape",
            lambda: ops.dequantize([codes, scales], "mxfp8", 64, x.dtype, "tiled"),
        ),
        ("codes: has shape", lambda: ops.dequantize([codes, scales], "mxfp8", 60, x.dtype)),
        ("has 2 tensors, not 1", lambda: ops.dequantize([codes], "mxfp8", 64, x.dtype)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
