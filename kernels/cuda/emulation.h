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

// The register that holds this thread's floating-point mode, and its bits that read and write subnormals as zero.
#if defined(__x86_64__)
using FloatMode = unsigned;
constexpr FloatMode FLUSH = 0x8040;
static inline void get_mode(FloatMode& mode) { asm volatile("stmxcsr %0" : "=m"(mode)); }
static inline void set_mode(FloatMode mode) { asm volatile("ldmxcsr %0" : : "m"(mode) : "memory"); }
#elif defined(__aarch64__)
using FloatMode = unsigned long long;
constexpr FloatMode FLUSH = 1 << 24;
static inline void get_mode(FloatMode& mode) { asm volatile("mrs %0, fpcr" : "=r"(mode)); }
static inline void set_mode(FloatMode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
using FloatMode = unsigned;
constexpr FloatMode FLUSH = 0;
static inline void get_mode(FloatMode& mode) { mode = 0; }
static inline void set_mode(FloatMode) {}
#endif

// CuPy compiles with -ftz=true, which spares doubles. A CPU's mode does not, so only a kernel on floats gets it.
template <class... Parameters>
constexpr bool takes_floats = (std::is_same_v<std::remove_const_t<std::remove_pointer_t<Parameters>>, float> || ...);

// Arguments arrive as they do in cuLaunchKernel: a pointer to the bytes of each.
template <class... Parameters, size_t... I>
static inline void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<I...>) {
    kernel(*static_cast<Parameters*>(arguments[I])...);
}

template <class... Parameters>
static inline void run_grid(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, bool backwards,
                            void** arguments) {
    FloatMode callers_mode;
    get_mode(callers_mode);
    if (takes_floats<Parameters...>) set_mode(callers_mode | FLUSH);
    gridDim.x = blocks;
    blockDim.x = threads;
    for (unsigned block = 0; block < blocks; ++block)
        for (unsigned thread = 0; thread < threads; ++thread) {
            blockIdx.x = backwards ? blocks - 1 - block : block;
            threadIdx.x = backwards ? threads - 1 - thread : thread;
            call(kernel, arguments, std::index_sequence_for<Parameters...>{});
        }
    set_mode(callers_mode);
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
