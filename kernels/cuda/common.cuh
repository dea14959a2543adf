// Shared by every kernel. Nothing here needs a CUDA header, so NVRTC alone can compile it.

using Index = long long;

// The grid-stride loop: any grid covers any count, and each item belongs to exactly one thread.
#define FOR_EACH(item, count)                                                      \
    for (Index item = (Index)blockIdx.x * blockDim.x + threadIdx.x; item < count; \
         item += (Index)gridDim.x * blockDim.x)

// Takes the coordinate of the fastest remaining axis off a flat index.
__device__ inline Index peel(Index& flat, Index length) {
    const Index rest = flat / length;
    const Index coordinate = flat - rest * length;
    flat = rest;
    return coordinate;
}

// An element that is only moved. Integers keep every bit; a GPU may flush a subnormal float.
template <int BYTES> struct Word;
template <> struct Word<1> { unsigned char bits; };
template <> struct Word<2> { unsigned short bits; };
template <> struct Word<4> { unsigned int bits; };
template <> struct Word<8> { unsigned long long bits; };
template <> struct Word<16> { unsigned long long low, high; };
