import pytest
import torch
from test_ops import NORMS, assert_same_bits, ops, randn

NORM_OPS = [f"{p}{n}{s}" for p in ("", "add_", "accumulate_") for n in NORMS for s in ("", "_fp8")]


@pytest.mark.parametrize("name", [*NORM_OPS, "convert", "quantize_static", "quantize_per_row"])
def test_opcheck(name):
    x = randn(3, 4, 40)[:, :, :32]
    arguments = {
        "convert": (x, torch.float16),
        "quantize_static": (x, torch.ones(1, device="cuda")),
        "quantize_per_row": (x, torch.float8_e5m2),
    }.get(name)
    if arguments is None:
        residual = (randn(3, 4, 32),) if name.startswith("a") else ()
        arguments = (x, *residual, randn(4, 32), None, 1e-5, 2)
    results = torch.library.opcheck(getattr(ops, name).default, arguments)
    assert set(results.values()) == {"SUCCESS"}


def layer(x, residual, weight):
    codes, scales = ops.accumulate_rms_norm_fp8(x * 2, residual, weight)
    return ops.layer_norm(codes.float() * scales[:, None]), residual + 1


def test_torch_compile_with_changing_shapes():
    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for rows in (5, 33):
        x, residual, weight = randn(rows, 512), randn(rows, 512), randn(512)
        other = residual.clone()
        for got, expected in zip(
            compiled(x, other, weight), layer(x, residual, weight), strict=True
        ):
            assert_same_bits(got, expected)
        assert_same_bits(other, residual)


def test_torch_compile_cuts_no_gradient():
    compiled = torch.compile(lambda x: ops.rms_norm(x) + x, backend="aot_eager")
    with pytest.raises(RuntimeError, match="no backward"):
        compiled(randn(2, 8).requires_grad_())


def test_cuda_graphs_see_new_inputs():
    x, residual, weight = randn(4, 7168), randn(4, 7168), randn(7168)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y, _ = layer(x, residual, weight)
    for _ in range(2):
        x.copy_(randn(4, 7168))
        expected, _ = layer(x, residual.clone(), weight)
        graph.replay()
        assert_same_bits(y, expected)


def test_ops_run_on_the_current_stream():
    x = torch.zeros(4, 64, device="cuda")
    ops.rms_norm(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        y = ops.rms_norm(x.fill_(2), eps=0.0)
        assert torch.equal(y.cpu(), torch.ones(4, 64))


@pytest.mark.parametrize(
    ("architecture", "swapped"),
    [("llama", 5), ("bert", 5), ("gemma", 5), ("gemma3_text", 13), ("qwen3", 9)],
)
def test_swapping_a_models_norms(architecture, swapped):
    transformers = pytest.importorskip("transformers")
    from swap_norms import compare

    sizes = {"hidden_size": 256, "intermediate_size": 512, "vocab_size": 1000}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4, "num_hidden_layers": 2}
    config = transformers.AutoConfig.for_model(architecture, **sizes, **heads)
    model = transformers.AutoModel.from_config(config).cuda().bfloat16().eval()
    for name, parameter in model.named_parameters():
        if "norm" in name.lower():
            torch.nn.init.normal_(parameter, 1, 0.2)
    report = compare(model, torch.randint(1000, (2, 64), device="cuda"))
    assert (report.swapped, report.kept) == (swapped, 0)
    assert report.error_after <= 1.1 * report.error_before


def test_gemmas_norm_is_known_whatever_its_weights():
    gemma = pytest.importorskip("transformers.models.gemma.modeling_gemma")
    from swap_norms import swap_norms

    model = torch.nn.Sequential(gemma.GemmaRMSNorm(64)).cuda().bfloat16().requires_grad_(False)
    model[0].weight[1:] = 100
    x = torch.ones(1, 64, device="cuda").bfloat16()
    assert swap_norms(model) == (1, 0)
    assert model(x)[0, :2].tolist() == [1, 101]
