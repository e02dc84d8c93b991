#include "../quantize_kernels.cuh"

template struct extension::Fusions<__nv_bfloat16>;
