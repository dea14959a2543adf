// Pooling: one thread for each output element.
#include "common.cuh"
#include "window.cuh"

enum IndexOrder { ROW_MAJOR, COLUMN_MAJOR, NO_INDICES };

// The first of equal maxima wins, and so does the first NaN. A window that holds only padding gives `lowest`.
template <class T>
__global__ void max_pool(Index count, const T* x, T* y, Index* indices, Window window, T lowest, Index order) {
    FOR_EACH(item, count) {
        Index plane = item;
        const Point position = window.peel_position(plane);
        const Index start = plane * window.input_size();
        T best = lowest;
        Point best_at = {};
        bool found = false;
        window.for_each_tap(position, [&](Point at) {
            if (!window.in_input(at)) return;
            const T value = x[start + window.offset(at)];
            if (!found || value > best || (value != value && best == best)) {
                best = value;
                best_at = at;
                found = true;
            }
        });
        y[item] = best;
        if (order != NO_INDICES) {
            const Index reversed = (best_at.w * window.h.input + best_at.h) * window.d.input + best_at.d;
            indices[item] = found ? start + (order == COLUMN_MAJOR ? reversed : window.offset(best_at)) : -1;
        }
    }
}

enum Divisor { ONE, INPUT_CELLS, INPUT_AND_PAD_CELLS };

// Cells that ceil_mode adds beyond the padding never count towards the divisor.
template <class T>
__global__ void sum_pool(Index count, const T* x, T* y, Window window, Index divisor) {
    FOR_EACH(item, count) {
        Index plane = item;
        const Point position = window.peel_position(plane);
        const T* image = x + plane * window.input_size();
        double sum = 0;  // a float would drift over a window as large as the image
        Index input_cells = 0, padded_cells = 0;
        window.for_each_tap(position, [&](Point at) {
            padded_cells +=
                window.d.in_padded_input(at.d) && window.h.in_padded_input(at.h) && window.w.in_padded_input(at.w);
            if (!window.in_input(at)) return;
            sum += image[window.offset(at)];
            ++input_cells;
        });
        const Index cells = divisor == ONE ? 1 : divisor == INPUT_CELLS ? input_cells : padded_cells;
        y[item] = cells ? T(sum / cells) : T(0);
    }
}
