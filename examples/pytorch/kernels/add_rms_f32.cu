#include "launch_norm.cuh"

template rowfuse::Status extension::launch_norm<extension::Norm::rms, true>(
    const NormRequest<float>&, const rf::Matrix<float>&);
template rowfuse::Status extension::launch_norm<extension::Norm::rms, true>(
    const NormRequest<float>&, const Fp8Rows&);
