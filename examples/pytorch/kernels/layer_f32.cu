#include "launch_norm.cuh"

template rowfuse::Status extension::launch_norm<extension::Norm::layer, false>(
    const NormRequest<float>&, const rf::Matrix<float>&);
template rowfuse::Status extension::launch_norm<extension::Norm::layer, false>(
    const NormRequest<float>&, const Fp8Rows&);
