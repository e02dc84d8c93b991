#include "../quantize_kernels.cuh"

template struct extension::Fusions<__half>;
