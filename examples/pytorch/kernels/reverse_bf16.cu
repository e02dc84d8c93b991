#include "../training_kernels.cuh"

template struct extension::Backward<__nv_bfloat16, __nv_bfloat16>;
