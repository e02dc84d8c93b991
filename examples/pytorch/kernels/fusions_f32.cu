#include "../quantize_kernels.cuh"

template struct extension::Fusions<float>;
