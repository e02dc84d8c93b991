#include "../model_norm_kernels.cuh"

template struct extension::WeightedNorms<__half>;
