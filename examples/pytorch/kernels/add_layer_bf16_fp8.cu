#include "launch_norm.cuh"

template rowfuse::Status extension::launch_norm<extension::Norm::layer, true>(
    const NormRequest<__nv_bfloat16>&, const Fp8Rows&);
