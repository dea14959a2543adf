// The error function. CuPy's own has no NumPy twin, so it could not be emulated.
#include "common.cuh"

template <class T>
__global__ void error_function(Index count, const T* x, T* y) {
    FOR_EACH(item, count) y[item] = erf(x[item]);
}
