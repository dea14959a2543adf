// Lets a host compiler build the .cu files: the grid becomes two loops. That is faithful only for kernels without
// barriers, shared memory, atomics or warp operations, so none of those is defined here and using one fails to compile.
#include <math.h>
#include <stddef.h>

#include <type_traits>
#include <utility>

#define __global__ static
#define __device__
#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C"
#endif

static struct {
    unsigned x;
} gridDim, blockDim, blockIdx, threadIdx;

// Arguments arrive as they do in cuLaunchKernel: a pointer to the bytes of each.
template <class... Parameters, size_t... I>
static inline void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<I...>) {
    kernel(*static_cast<Parameters*>(arguments[I])...);
}

template <class... Parameters>
static inline void run_grid(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, bool backwards,
                            void** arguments) {
    gridDim.x = blocks;
    blockDim.x = threads;
    for (unsigned block = 0; block < blocks; ++block)
        for (unsigned thread = 0; thread < threads; ++thread) {
            blockIdx.x = backwards ? blocks - 1 - block : block;
            threadIdx.x = backwards ? threads - 1 - thread : thread;
            call(kernel, arguments, std::index_sequence_for<Parameters...>{});
        }
}

// What a parameter holds or points to, so that every launch can be checked. `kind` is NumPy's letter.
struct Parameter {
    int is_pointer, kind, bytes;
};

template <class Declared, class T = std::remove_pointer_t<Declared>>
constexpr Parameter parameter_of() {
    const char kind = std::is_class_v<T> ? 'V' : std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
    return {std::is_pointer_v<Declared>, kind, sizeof(T)};
}

// The list ends with an entry of no bytes.
template <class... Parameters>
static const Parameter* parameters_of(void (*)(Parameters...)) {
    static const Parameter list[] = {parameter_of<Parameters>()..., {}};
    return list;
}

#define ENTRY_POINTS(number, ...)                                                                    \
    EXPORT void launch_##number(unsigned blocks, unsigned threads, int backwards, void** arguments) { \
        run_grid(__VA_ARGS__, blocks, threads, backwards, arguments);                                \
    }                                                                                                \
    EXPORT const Parameter* parameters_##number() { return parameters_of(__VA_ARGS__); }
