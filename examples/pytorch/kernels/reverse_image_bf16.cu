#include "../group_norm_kernels.cuh"

template struct extension::ImageGradients<__nv_bfloat16>;
