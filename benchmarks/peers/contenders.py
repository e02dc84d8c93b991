"""rowfuse and its peers. Each gives the ways in which it can run a case, and the fastest counts."""

import functools
import itertools
from collections.abc import Callable
from importlib import import_module
from unittest import mock

import torch
import torch.nn.functional as F
from cases import EPS, GROUPS, Case, Inputs, rotate
from codings import FP8, TENSOR_SCALE, Outputs
from torch import Tensor

Run = Callable[[Inputs], Outputs]


def rowfuse(case: Case) -> list[Run]:
    import_module("rowfuse_torch")
    ops = torch.ops.rowfuse
    given = case.coding in ("fp8", "nvfp4")
    scale = torch.tensor(TENSOR_SCALE, device="cuda") if given else None
    if case.front == "group_norm_silu":
        return [lambda t: (ops.group_norm(t.x, GROUPS, t.weight, t.bias, EPS, True, scale),)]

    def qk_norm(t: Inputs) -> Outputs:
        codes, scales = ops.qk_norm_fp8(t.x, t.weight, t.cos, t.sin, EPS)
        return codes.flatten(0, 1), scales

    runs: dict[str, Run] = {
        "qk_norm_rope_fp8_row": qk_norm,
        "adaln_fp8_group128": lambda t: ops.ada_layer_norm_fp8(t.x, t.weight, t.bias, EPS),
        "rms_norm": lambda t: (ops.rms_norm(t.x, t.weight, None, EPS),),
        "layer_norm": lambda t: (ops.layer_norm(t.x, t.weight, t.bias, EPS),),
        "add_rms_norm": lambda t: ops.add_rms_norm(t.x, t.residual, t.weight, None, EPS),
        "add_rms_norm_fp8_row": lambda t: ops.add_rms_norm_fp8(
            t.x, t.residual, t.weight, None, EPS
        ),
        "fp8_row": lambda t: ops.quantize_per_row(t.x),
        "stochastic_bf16": lambda t: (ops.round_stochastically(t.x, torch.bfloat16),),
    }
    if case.operation in runs:
        return [runs[case.operation]]

    def by_recipe(t: Inputs) -> Outputs:
        if "rms_norm" in case.front:
            residual = t.residual if case.has_residual else None
            results = ops.rms_norm_quantize(
                t.x, t.weight, case.coding, residual, EPS, "row_major", scale
            )
        else:
            op = {"": ops.quantize, "swiglu": ops.swiglu_quantize}[case.front]
            results = op(t.x, case.coding, "row_major", scale)
        return tuple(results)

    return [by_recipe]


def eager(case: Case) -> list[Run]:
    def run(t: Inputs) -> Outputs:
        x = y = t.x + t.residual if case.has_residual else t.x
        if case.front == "swiglu":
            gate, up = x.chunk(2, -1)
            y = F.silu(gate) * up
        elif case.front == "layer_norm":
            y = F.layer_norm(x, [case.cols], t.weight, t.bias, EPS)
        elif case.front == "adaln":
            y = F.layer_norm(x, [case.cols], 1 + t.weight, t.bias, EPS)
        elif case.front == "group_norm_silu":
            y = F.silu(F.group_norm(x, GROUPS, t.weight, t.bias, EPS))
        elif case.front:
            y = F.rms_norm(x, [case.cols], t.weight, EPS)
        return case.finish(rotate(y, t) if case.front == "qk_norm_rope" else y, x)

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

    # It picks its C++ or its CuTe kernels once, on import. This tries both where it can.
    def with_kernels(cpp: bool, run: Run, t: Inputs) -> Outputs:
        with mock.patch.object(norm, "_USE_CUDA_NORM", cpp):
            return run(t)

    kernels = {True, norm._USE_CUDA_NORM}
    found = runs.get(case.operation, [])
    return [functools.partial(with_kernels, cpp, run) for cpp in kernels for run in found]


def quack(case: Case) -> list[Run]:
    norm = import_module("quack.rmsnorm")
    as_float = functools.cache(Tensor.float)
    runs: dict[str, list[Run]] = {
        "rms_norm": [lambda t: norm.rmsnorm_fwd(t.x, t.weight, eps=EPS)[:1]],
        "layer_norm": [
            lambda t: (norm.layernorm_fwd(t.x, as_float(t.weight), as_float(t.bias), EPS),)
        ],
        "add_rms_norm": [lambda t: norm.rmsnorm_fwd(t.x, t.weight, None, t.residual, eps=EPS)[:2]],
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
    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([frontend.heur_mode.A, frontend.heur_mode.FALLBACK])
    graph.check_support()
    workspace = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
    eps_on_host = torch.full([1] * 4, EPS)

    def builds(plan: int) -> bool:
        try:
            graph.build_plan_at_index(plan)
        except frontend.cudnnGraphNotSupportedError:
            return False
        return True

    def run(plan: int, t: Inputs) -> Outputs:
        out = torch.empty_like(t.x)
        buffers = {x: t.x, weight: t.weight, eps: eps_on_host, y: out} | (
            {bias: t.bias} if centred else {}
        )
        frontend.set_stream(handle=handle, stream=torch.cuda.current_stream().cuda_stream)
        graph.execute_plan_at_index(buffers, workspace, plan, handle=handle)
        return (out,)

    plans = itertools.islice(filter(builds, range(graph.get_execution_plan_count())), 3)
    return [functools.partial(run, plan) for plan in plans]


def torchao(case: Case) -> list[Run]:
    quantization = import_module("torchao.quantization")
    mx = import_module("torchao.prototype.mx_formats.mx_tensor")
    nvfp4 = import_module("torchao.prototype.mx_formats.nvfp4_tensor")
    tensor_scale = torch.tensor(TENSOR_SCALE, device="cuda")

    def fp8(scope: object, t: Inputs) -> Outputs:
        tensor = quantization.Float8Tensor.from_hp(t.x, FP8, scope)
        return tensor.qdata, tensor.scale

    def blocks(*shape: int) -> Run:
        return functools.partial(fp8, quantization.PerBlock(list(shape)))

    runs: dict[str, Run] = {
        "fp8_row": functools.partial(fp8, quantization.PerRow()),
        "fp8_tensor": functools.partial(fp8, quantization.PerTensor()),
        "fp8_group128": blocks(1, 128),
        "fp8_block128": blocks(min(case.rows, 128), 128),
        "mxfp8": lambda t: mx.to_mx(t.x, FP8, 32, mx.ScaleCalculationMode.RCEIL)[::-1],
        "nvfp4": lambda t: nvfp4.nvfp4_quantize(t.x, 16, tensor_scale)[::-1],
    }
    # Its quantizers are written to be compiled.
    torch.compiler.reset()
    return [torch.compile(runs[case.operation], dynamic=False)] if case.operation in runs else []


CONTENDERS: dict[str, Callable[[Case], list[Run]]] = {
    "rowfuse": rowfuse,
    "eager": eager,
    "compile": functools.partial(compiled, tuned=False),
    "compile-tuned": functools.partial(compiled, tuned=True),
    "Liger": liger,
    "FlashInfer": flashinfer,
    "QuACK": quack,
    "cuDNN": cudnn,
    "torchao": torchao,
}
