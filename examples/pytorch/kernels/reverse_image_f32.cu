#include "../group_norm_kernels.cuh"

template struct extension::ImageGradients<float>;
