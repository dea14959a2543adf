// The sliding window of pooling and convolution. With fewer than three spatial axes, the first have length 1.

struct WindowAxis {
    Index input, output, kernel, stride, dilation, pad_begin, pad_end;

    // Where a tap of the window at `position` lands in the input; it may lie outside.
    __device__ Index source(Index position, Index tap) const { return position * stride - pad_begin + tap * dilation; }
    __device__ bool in_input(Index at) const { return 0 <= at && at < input; }
    __device__ bool in_padded_input(Index at) const { return at < input + pad_end; }
};

struct Point {
    Index d, h, w;
};

struct Window {
    WindowAxis d, h, w;

    __device__ Index input_size() const { return d.input * h.input * w.input; }
    __device__ Index output_size() const { return d.output * h.output * w.output; }
    __device__ Index taps() const { return d.kernel * h.kernel * w.kernel; }
    __device__ Index offset(Point at) const { return (at.d * h.input + at.h) * w.input + at.w; }
    __device__ bool in_input(Point at) const { return d.in_input(at.d) && h.in_input(at.h) && w.in_input(at.w); }

    // Takes an output position off a flat index, which leaves the number of its plane.
    __device__ Point peel_position(Index& flat) const {
        const Index column = peel(flat, w.output);
        const Index row = peel(flat, h.output);
        return {peel(flat, d.output), row, column};
    }

    // Calls visit(point) for each tap of the window at `position`, in row-major order, padding included.
    template <class Visit>
    __device__ void for_each_tap(Point position, Visit visit) const {
        for (Index i = 0; i < d.kernel; ++i)
            for (Index j = 0; j < h.kernel; ++j)
                for (Index k = 0; k < w.kernel; ++k)
                    visit(Point{d.source(position.d, i), h.source(position.h, j), w.source(position.w, k)});
    }
};
