#include "../model_norm_kernels.cuh"

template struct extension::WeightedNorms<__nv_bfloat16>;
