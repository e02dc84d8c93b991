#include "../norm_kernels.cuh"

template rowfuse::Status extension::launch_norm<extension::Norm::rms, true>(
    const NormRequest<float>&);
