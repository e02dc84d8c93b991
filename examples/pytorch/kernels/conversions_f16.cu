#include "../quantize_kernels.cuh"

template struct extension::Conversions<__half>;
