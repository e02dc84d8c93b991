#include "launch_norm.cuh"

template rowfuse::Status extension::launch_norm<extension::Norm::rms, false>(
    const NormRequest<__half>&, const Fp8Rows&);
