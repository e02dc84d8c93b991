#include "../model_norm_kernels.cuh"

template struct extension::TableNorms<__half>;
