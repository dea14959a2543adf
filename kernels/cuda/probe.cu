// The smallest kernel whose result shows that every thread ran.
#include "common.cuh"

template <class T>
__global__ void count_up(Index count, T* y) {
    FOR_EACH(item, count) y[item] = T(item);
}
