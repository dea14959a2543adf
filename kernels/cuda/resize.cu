// Resize of two neighbouring axes, with the tensor seen as [planes][rows][columns][channels]. Higher ranks take more
// passes. Which pixels an output reads, and their weights, come in tables of [tap][output position] for each axis:
// launchers/sampling.py works them out in exact fractions, because float coordinates pick the wrong pixel at a tie.
#include "common.cuh"

struct ResizedAxis {
    Index input, output, taps;
};

struct Layout {
    Index planes;
    ResizedAxis rows, columns;
    Index channels;

    __device__ Index input_plane() const { return rows.input * columns.input * channels; }
    __device__ Index output_plane() const { return rows.output * columns.output * channels; }
};

// A thread makes one output position in several planes, which share its index arithmetic and table look-ups.
struct Task {
    Index first_plane, planes_left, row, column, channel, target;

    __device__ Task(Index item, const Layout& layout, int planes_per_thread) {
        channel = peel(item, layout.channels);
        column = peel(item, layout.columns.output);
        row = peel(item, layout.rows.output);
        first_plane = item * planes_per_thread;
        planes_left = layout.planes - first_plane;
        target = first_plane * layout.output_plane() + (row * layout.columns.output + column) * layout.channels + channel;
    }

    __device__ Index source(const Layout& layout, Index source_row, Index source_column) const {
        const Index pixel = source_row * layout.columns.input + source_column;
        return first_plane * layout.input_plane() + pixel * layout.channels + channel;
    }
};

template <class Element, int PLANES>
__global__ void resize_nearest(Index count, const Element* __restrict__ x, Element* __restrict__ y, Layout layout,
                               const Index* __restrict__ rows, const Index* __restrict__ columns) {
    FOR_EACH(item, count) {
        const Task task(item, layout, PLANES);
        const Index source = task.source(layout, rows[task.row], columns[task.column]);
#pragma unroll
        for (int p = 0; p < PLANES; ++p)
            if (p < task.planes_left) y[task.target + p * layout.output_plane()] = x[source + p * layout.input_plane()];
    }
}

// Integers round half to even and saturate, since cubic weights overshoot.
template <class Real>
__device__ inline Real saturate(Real value, double low, double high) {
    return rint(fmin(fmax(value, Real(low)), Real(high)));
}
__device__ inline void store(float& out, float value) { out = value; }
__device__ inline void store(double& out, double value) { out = value; }
__device__ inline void store(unsigned char& out, float value) { out = (unsigned char)saturate(value, 0, 255); }
__device__ inline void store(signed char& out, float value) { out = (signed char)saturate(value, -128, 127); }
__device__ inline void store(int& out, double value) { out = (int)saturate(value, -2147483648.0, 2147483647.0); }

// Linear and cubic, with or without antialiasing: they differ only in their tables.
template <class In, class Real, class Out, int PLANES>
__global__ void resize_weighted(Index count, const In* __restrict__ x, Out* __restrict__ y, Layout layout,
                                const Index* __restrict__ rows, const Real* __restrict__ row_weights,
                                const Index* __restrict__ columns, const Real* __restrict__ column_weights) {
    FOR_EACH(item, count) {
        const Task task(item, layout, PLANES);
        Real sums[PLANES] = {};
        for (Index i = 0; i < layout.rows.taps; ++i) {
            const Index row_tap = i * layout.rows.output + task.row;
            Real row_sums[PLANES] = {};
            for (Index j = 0; j < layout.columns.taps; ++j) {
                const Index column_tap = j * layout.columns.output + task.column;
                const Index source = task.source(layout, rows[row_tap], columns[column_tap]);
                const Real weight = column_weights[column_tap];
#pragma unroll
                for (int p = 0; p < PLANES; ++p)
                    if (p < task.planes_left) row_sums[p] += weight * Real(x[source + p * layout.input_plane()]);
            }
#pragma unroll
            for (int p = 0; p < PLANES; ++p) sums[p] += row_weights[row_tap] * row_sums[p];
        }
#pragma unroll
        for (int p = 0; p < PLANES; ++p)
            if (p < task.planes_left) store(y[task.target + p * layout.output_plane()], sums[p]);
    }
}
