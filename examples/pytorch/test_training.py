import copy

import pytest
import torch
import torch.nn.functional as F
from test_ops import assert_same_bits, ops, randn
from torch import nn

DTYPES = [torch.float32, torch.bfloat16, torch.float16]


@pytest.fixture
def ours():
    import rowfuse_nn

    return rowfuse_nn


def gradients(function, inputs, dy):
    leaves = [each.detach().clone().requires_grad_() for each in inputs]
    results = function(*leaves)
    results = results if isinstance(results, tuple) else (results,)
    return torch.autograd.grad(results, leaves, [dy.to(each.dtype) for each in results])


def assert_no_worse_than_pytorch(function, theirs, inputs):
    """In each gradient's root mean square error against double. 5% is left to chance."""
    dy = torch.randn_like(inputs[0])
    exact = gradients(theirs, [each.double() for each in inputs], dy)
    got, peer = gradients(function, inputs, dy), gradients(theirs, inputs, dy)
    for a, b, truth in zip(got, peer, exact, strict=True):
        assert a.dtype == b.dtype
        error, peer_error = (
            float((each.double() - truth).norm() / truth.norm()) for each in (a, b)
        )
        print(f"error {error:.3g}, PyTorch's {peer_error:.3g}")
        assert error <= 1.05 * peer_error


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(4096, 1024), (3, 700, 4099), (512, 16384), (20000, 512)])
@pytest.mark.parametrize("name", ["rms", "layer", "add_rms", "add_layer", "gemma", "l2"])
def test_row_norm_gradients(ours, name, shape, dtype):
    cols = shape[-1:]
    x, r, w, b = (torch.randn(s, device="cuda", dtype=dtype) for s in (shape, shape, cols, cols))

    def added(norm):
        def run(x, r, *parameters):
            # The sum is rounded as it is stored, in every precision.
            total = x + r
            total = total + (total.to(dtype).to(total.dtype) - total).detach()
            return norm(total, cols, *parameters, 1e-5), total

        return run

    function, theirs, inputs = {
        "rms": (ours.rms_norm, lambda x, w: F.rms_norm(x, cols, w, 1e-6), (x, w)),
        "layer": (ours.layer_norm, lambda x, w, b: F.layer_norm(x, cols, w, b), (x, w, b)),
        "add_rms": (lambda *a: ours.add_rms_norm(*a, 1e-5), added(F.rms_norm), (x, r, w)),
        "add_layer": (ours.add_layer_norm, added(F.layer_norm), (x, r, w, b)),
        "gemma": (ours.gemma_rms_norm, lambda x, w: F.rms_norm(x, cols, 1 + w, 1e-6), (x, w)),
        "l2": (ours.l2_norm, lambda x, w: F.normalize(x, dim=-1) * w, (x, w)),
    }[name]
    assert_no_worse_than_pytorch(function, theirs, inputs)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("silu", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shape", [(2, 1280, 32, 32), (3, 2080, 17, 9)])
def test_group_norm_gradients(ours, shape, layout, silu, dtype):
    x = torch.randn(shape, device="cuda", dtype=dtype).contiguous(memory_format=layout)
    w, b = torch.randn(2, shape[1], device="cuda", dtype=dtype)
    activation = F.silu if silu else nn.Identity()
    assert_no_worse_than_pytorch(
        lambda x, w, b: ours.group_norm(x, 32, w, b, silu=silu),
        lambda x, w, b: activation(F.group_norm(x, 32, w, b)),
        (x, w, b),
    )


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RMSNorm", ((6, 10),)),
        ("RMSNorm", (10, 1e-3, False)),
        ("LayerNorm", ((6, 10),)),
        ("LayerNorm", (10, 1e-3, True, False)),
        ("GroupNorm", (2, 4)),
        ("GroupNorm", (4, 4, 1e-3, False)),
    ],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_modules_replace_pytorchs(ours, name, arguments, compiled):
    theirs, module = getattr(nn, name)(*arguments).cuda(), getattr(ours, name)(*arguments).cuda()
    for parameter in theirs.parameters():
        nn.init.normal_(parameter)
    module.load_state_dict(theirs.state_dict())
    run = torch.compile(module, backend="aot_eager", fullgraph=True) if compiled else module
    x = torch.randn(3, 4, 10, 6, device="cuda").transpose(2, 3).requires_grad_()
    dy = torch.randn_like(x)
    torch.testing.assert_close(run(x), theirs(x))
    torch.testing.assert_close(
        torch.autograd.grad(run(x), [x, *module.parameters()], dy),
        torch.autograd.grad(theirs(x), [x, *theirs.parameters()], dy),
    )


def test_float_weights_an_empty_batch_and_the_default_eps(ours):
    module = ours.LayerNorm(64).cuda()
    module(randn(0, 64)).sum().backward()
    assert not module.weight.grad.any()
    module(randn(5, 64)).sum().backward()
    assert torch.equal(module.bias.grad, torch.full((64,), 5.0, device="cuda"))
    small = randn(4, 64) * 0.01
    theirs = nn.RMSNorm(64, elementwise_affine=False)
    torch.testing.assert_close(ours.RMSNorm(64, elementwise_affine=False)(small), theirs(small))
    with pytest.raises(ValueError, match="does not end in"):
        module(randn(64, 5))


def test_a_float_bias_has_a_float_gradient(ours):
    bias = torch.zeros(8, device="cuda", requires_grad=True)
    y = ours.layer_norm(torch.randn(70001, 8, device="cuda", dtype=torch.float16), None, bias)
    y.backward(torch.ones_like(y))
    assert bias.grad.tolist() == [70001] * 8


def started_state():
    state = torch.empty(7, 2, device="cuda")
    ops.start_scaling(state, 0, 2, torch.float8_e4m3fn)
    return state


def test_delayed_ops_write_both_orientations_and_the_amax():
    x, weight, state = randn(3, 50, 136), randn(136), started_state()
    normal = ops.rms_norm(x.float(), weight.float())
    for _ in range(2):
        for tensor, values, (codes, transposed) in (
            (0, x, ops.quantize_delayed(x, state, 0, torch.float8_e4m3fn)),
            (1, normal, ops.rms_norm_delayed(x, weight, state, 1)),
        ):
            assert_same_bits(codes, ops.quantize_static(values, state[0, tensor]))
            assert_same_bits(transposed, codes.flatten(0, 1).t().contiguous())
            assert state[1, tensor] == values.abs().max()
        ops.update_scales(state)
    assert state[0, 0] == (x.abs().max().double() / 448).float()


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm", "l2_norm", "group_norm", "scaling"])
def test_opcheck_of_training_ops(name):
    x, statistics = randn(3, 4, 32), torch.ones(3, 2, device="cuda")
    calls = {
        "group_norm": [
            (ops.group_norm_saving, (x, 2)),
            (ops.group_norm_backward, (x, x, statistics, statistics, 2)),
        ],
        "scaling": [(ops.update_scales, (started_state(),))],
    }.get(name) or [(getattr(ops, f"{name}_backward"), (x, x, randn(32).float(), 1e-5))]
    for op, arguments in calls:
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


def test_the_scaling_state_survives_a_checkpoint_and_shows_overflow():
    from rowfuse_fp8 import DelayedScaling, Fp8Linear

    scaling = DelayedScaling(1, history=4)
    model = nn.ModuleList([scaling, Fp8Linear(32, 16, scaling, 0)]).cuda().bfloat16()
    found_inf = torch.zeros(1, device="cuda")
    model[1](randn(16, 32) * 1000).backward(torch.full((16, 16), torch.inf, device="cuda"))
    scaling.update(found_inf)
    assert scaling.overflows.tolist() == [1, 0, 2]
    assert found_inf == 1
    assert scaling.state[0, 2] == 1

    restored = DelayedScaling(1, history=4)
    restored.load_state_dict(copy.deepcopy(scaling.state_dict()))
    assert torch.equal(restored.bits, scaling.bits)
    assert list(model.state_dict()) == ["0.bits", "1.weight", "1.bias"]


def curve(variant, rate):
    from train import train

    means = train(variant, rate=rate).view(-1, 50).mean(1)
    print(variant, rate, means)
    return means


def test_training_follows_pytorchs_loss_curve():
    theirs = curve("pytorch", 2e-3)
    assert theirs[-1] < 0.75 * theirs[0]
    torch.testing.assert_close(curve("rowfuse", 2e-3), theirs, rtol=0.002, atol=0)
    torch.testing.assert_close(curve("fp8", 2e-3), theirs, rtol=0.02, atol=0)


def test_stochastic_rounding_keeps_the_updates_that_nearest_loses():
    exact = curve("rowfuse", 5e-5)
    torch.testing.assert_close(curve("stochastic", 5e-5), exact, rtol=0.01, atol=0)
    assert curve("nearest", 5e-5)[-1] > 1.05 * exact[-1]
