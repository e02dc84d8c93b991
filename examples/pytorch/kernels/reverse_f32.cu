#include "../training_kernels.cuh"

template struct extension::Backward<float, float>;
