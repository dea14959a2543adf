// The gathers on either side of a convolution's matrix product.
#include "common.cuh"
#include "window.cuh"

// Conv, before the product: columns[plane][tap][i] is what that tap sees at output position `first + i`.
template <class T>
__global__ void unfold(Index count, const T* x, T* columns, Window window, Index first, Index positions) {
    FOR_EACH(item, count) {
        Index plane = item;
        const Index i = peel(plane, positions);
        Index flat_position = first + i;
        const T* image = x + plane * window.input_size();
        Index target = plane * window.taps() * positions + i;
        window.for_each_tap(window.peel_position(flat_position), [&](Point at) {
            columns[target] = window.in_input(at) ? image[window.offset(at)] : T(0);
            target += positions;
        });
    }
}

// The input position that `tap` sends to output position `at` in a ConvTranspose, or -1.
__device__ inline Index sender(WindowAxis axis, Index at, Index tap) {
    Index position = at + axis.pad_begin - tap * axis.dilation;
    if (position < 0 || peel(position, axis.stride) != 0) return -1;
    return position < axis.input ? position : -1;
}

// ConvTranspose, after the product: each output element collects its terms from columns[plane][tap][input position].
// Scattering them instead would need atomics, whose order changes from run to run.
template <class T>
__global__ void fold(Index count, const T* columns, T* y, Window window) {
    FOR_EACH(item, count) {
        Index plane = item;
        const Point at = window.peel_position(plane);
        double sum = 0;
        for (Index i = 0; i < window.d.kernel; ++i) {
            const Index d = sender(window.d, at.d, i);
            for (Index j = 0; d >= 0 && j < window.h.kernel; ++j) {
                const Index h = sender(window.h, at.h, j);
                for (Index k = 0; h >= 0 && k < window.w.kernel; ++k) {
                    const Index w = sender(window.w, at.w, k);
                    if (w < 0) continue;
                    const Index tap = (i * window.h.kernel + j) * window.w.kernel + k;
                    sum += columns[(plane * window.taps() + tap) * window.input_size() + window.offset({d, h, w})];
                }
            }
        }
        y[item] = T(sum);
    }
}
