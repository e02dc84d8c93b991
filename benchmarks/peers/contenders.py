"""rowfuse and its peers. Each gives the ways in which it can run a case, and the fastest counts."""

import functools
from collections.abc import Callable
from importlib import import_module

import torch
import torch.nn.functional as F
from cases import EPS, FP8, Case, Inputs, Outputs, quantize
from torch import Tensor

Run = Callable[[Inputs], Outputs]


def rowfuse(case: Case) -> list[Run]:
    import_module("rowfuse_torch")
    ops = torch.ops.rowfuse
    runs: dict[str, Run] = {
        "rms_norm": lambda t: (ops.rms_norm(t.x, t.weight, None, EPS),),
        "layer_norm": lambda t: (ops.layer_norm(t.x, t.weight, t.bias, EPS),),
        "add_rms_norm": lambda t: ops.add_rms_norm(t.x, t.residual, t.weight, None, EPS),
        "add_rms_norm_fp8_row": lambda t: ops.add_rms_norm_fp8(
            t.x, t.residual, t.weight, None, EPS
        ),
        "fp8_row": lambda t: ops.quantize_per_row(t.x),
    }
    return [runs[case.operation]]


def eager(case: Case) -> list[Run]:
    def run(t: Inputs) -> Outputs:
        x = y = t.x + t.residual if case.has_residual else t.x
        if case.operation == "layer_norm":
            y = F.layer_norm(x, [case.cols], t.weight, t.bias, EPS)
        elif "rms_norm" in case.operation:
            y = F.rms_norm(x, [case.cols], t.weight, EPS)
        results = quantize(y) if case.is_quantized else (y,)
        return (*results, x) if case.has_residual else results

    return [run]


def compiled(case: Case, *, tuned: bool) -> list[Run]:
    torch.compiler.reset()
    options: dict[str, str | int | bool | Callable[..., object]] = {
        "coordinate_descent_tuning": tuned
    }
    return [torch.compile(case.formula, dynamic=False, fullgraph=True, options=options)]


def liger(case: Case) -> list[Run]:
    rms = import_module("liger_kernel.ops.rms_norm").rms_norm_forward
    layer = import_module("liger_kernel.ops.layer_norm").layer_norm_forward
    fused = import_module("liger_kernel.ops.fused_add_rms_norm").fused_add_rms_norm_forward

    def rms_in_mode(row_mode: bool, t: Inputs) -> Outputs:
        return (rms(t.x, t.weight, EPS, 0.0, "gemma", row_mode)[0],)

    runs: dict[str, list[Run]] = {
        "rms_norm": [functools.partial(rms_in_mode, row_mode) for row_mode in (False, True)],
        "layer_norm": [lambda t: layer(t.x, t.weight, t.bias, EPS)[:1]],
        "add_rms_norm": [lambda t: fused(t.x, t.residual, t.weight, EPS, 0.0, "gemma")[:2]],
    }
    return runs.get(case.operation, [])


def flashinfer(case: Case) -> list[Run]:
    norm = import_module("flashinfer.norm")
    # Its LayerNorm wants float32 parameters; they are converted once, outside the timing.
    as_float = functools.cache(Tensor.float)

    def rms(dependent: bool, t: Inputs) -> Outputs:
        return (norm.rmsnorm(t.x, t.weight, EPS, enable_pdl=dependent),)

    def fused(dependent: bool, t: Inputs) -> Outputs:
        norm.fused_add_rmsnorm(t.x, t.residual, t.weight, EPS, enable_pdl=dependent)
        return t.x, t.residual

    runs: dict[str, list[Run]] = {
        "rms_norm": [functools.partial(rms, dependent) for dependent in (False, True)],
        "layer_norm": [lambda t: (norm.layernorm(t.x, as_float(t.weight), as_float(t.bias), EPS),)],
        "add_rms_norm": [functools.partial(fused, dependent) for dependent in (False, True)],
    }
    return runs.get(case.operation, [])


def cudnn(case: Case) -> list[Run]:
    frontend = import_module("cudnn")
    if case.operation not in ("rms_norm", "layer_norm"):
        return []
    types = frontend.data_type
    io_type = {"bf16": types.BFLOAT16, "f16": types.HALF, "f32": types.FLOAT}[case.dtype]
    handle = frontend.create_handle()
    graph = frontend.pygraph(
        handle=handle,
        io_data_type=io_type,
        intermediate_data_type=types.FLOAT,
        compute_data_type=types.FLOAT,
    )
    x, weight, bias = (
        graph.tensor(dim=[rows, case.cols, 1, 1], stride=[case.cols, 1, case.cols, case.cols])
        for rows in (case.rows, 1, 1)
    )
    eps = graph.tensor(dim=[1] * 4, stride=[1] * 4, data_type=types.FLOAT, is_pass_by_value=True)
    shared = {
        "norm_forward_phase": frontend.norm_forward_phase.INFERENCE,
        "input": x,
        "scale": weight,
        "epsilon": eps,
    }
    centred = case.operation == "layer_norm"
    y = (graph.layernorm(bias=bias, **shared) if centred else graph.rmsnorm(**shared))[0]
    y.set_output(True).set_data_type(io_type)
    graph.build([frontend.heur_mode.A, frontend.heur_mode.FALLBACK])
    workspace = torch.empty(graph.get_workspace_size() + 1, dtype=torch.uint8, device="cuda")
    eps_on_host = torch.full([1] * 4, EPS)

    def run(t: Inputs) -> Outputs:
        out = torch.empty_like(t.x)
        buffers = {x: t.x, weight: t.weight, eps: eps_on_host, y: out} | (
            {bias: t.bias} if centred else {}
        )
        frontend.set_stream(handle=handle, stream=torch.cuda.current_stream().cuda_stream)
        graph.execute(buffers, workspace, handle=handle)
        return (out,)

    return [run]


def torchao(case: Case) -> list[Run]:
    quantization = import_module("torchao.quantization")

    def run(t: Inputs) -> Outputs:
        tensor = quantization.Float8Tensor.from_hp(t.x, FP8, quantization.PerRow())
        return tensor.qdata, tensor.scale

    # Its quantizers are written to be compiled.
    torch.compiler.reset()
    return [run, torch.compile(run, dynamic=False)] if case.operation == "fp8_row" else []


CONTENDERS: dict[str, Callable[[Case], list[Run]]] = {
    "rowfuse": rowfuse,
    "eager": eager,
    "compile": functools.partial(compiled, tuned=False),
    "compile-tuned": functools.partial(compiled, tuned=True),
    "Liger": liger,
    "FlashInfer": flashinfer,
    "cuDNN": cudnn,
    "torchao": torchao,
}
