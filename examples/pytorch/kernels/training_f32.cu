#include "../training_kernels.cuh"

template struct extension::Training<float>;
