#include "../training_kernels.cuh"

template struct extension::Backward<__nv_bfloat16, float>;
