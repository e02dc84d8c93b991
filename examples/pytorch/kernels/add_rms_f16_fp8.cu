#include "launch_norm.cuh"

template rowfuse::Status extension::launch_norm<extension::Norm::rms, true>(
    const NormRequest<__half>&, const Fp8Rows&);
