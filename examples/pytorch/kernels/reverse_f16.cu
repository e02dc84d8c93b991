#include "../training_kernels.cuh"

template struct extension::Backward<__half, __half>;
