#include "../training_kernels.cuh"

template struct extension::Training<__nv_bfloat16>;
