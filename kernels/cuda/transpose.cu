// Transpose of any rank. The grid has one dimension, so no axis is too long for it.
#include "common.cuh"

struct Axis {
    Index length, x_stride, y_stride;
};

// Neighbouring threads go along axes[0], the output's fastest axis, so their writes coalesce. Each copies RUN elements
// along axes[1], the input's fastest axis among the rest, so it uses the whole of the memory sector that it reads.
template <class Element, int RUN>
__global__ void transpose(Index count, const Element* __restrict__ x, Element* __restrict__ y,
                          const Axis* __restrict__ axes, Index rank) {
    const Axis across = axes[0], along = axes[1];
    FOR_EACH(item, count) {
        Index rest = item;
        const Index column = peel(rest, across.length);
        const Index first = peel(rest, (along.length + RUN - 1) / RUN) * RUN;
        Index from = column * across.x_stride + first * along.x_stride;
        Index to = column * across.y_stride + first * along.y_stride;
        for (Index axis = 2; axis < rank; ++axis) {
            const Index coordinate = peel(rest, axes[axis].length);
            from += coordinate * axes[axis].x_stride;
            to += coordinate * axes[axis].y_stride;
        }
#pragma unroll
        for (int step = 0; step < RUN; ++step)
            if (first + step < along.length) y[to + step * along.y_stride] = x[from + step * along.x_stride];
    }
}
