import pytest

from onnx_debugger.runtimes.obstacles import obstacle_in

CAUSES = {
    "memory": [
        "CUDA failure 2: out of memory ; GPU=0 ; expr=cudaMalloc((void**)&p, size);",
        "BFCArena::AllocateRawInternal Available memory of 1024 is smaller than requested bytes of 4096",
        "Failed to allocate memory for requested buffer of size 4096",
        "CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED",
        "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "cupy.cuda.memory.OutOfMemoryError: allocating 4,096 bytes",
        "Could not find any implementation for node x due to insufficient workspace",
        "Exception(1) tid(4d0) 8007000E Not enough memory resources are available to complete this operation.",
        "vkAllocateMemory failed with VK_ERROR_OUT_OF_DEVICE_MEMORY",
        "[GPU] CL_OUT_OF_RESOURCES exception.",
        "terminate called after throwing an instance of 'std::bad_alloc'",
        "Exception during initialization: bad allocation",
    ],
    "no kernels": ["CUDA_ERROR_NO_BINARY_FOR_GPU", "Error Code 1: Internal Error (Unsupported SM: 0xa00)"],
    "hardware": ["CUDA failure 214: uncorrectable ECC error encountered"],
    "exclusive": ["cudaErrorDevicesUnavailable: all CUDA-capable devices are busy or unavailable"],
    "does not load": ["Unable to load any of {libcudnn_cnn.so.9.1.0, libcudnn_cnn.so}"],
}


@pytest.mark.parametrize(("cause", "text"), [(cause, text) for cause, texts in CAUSES.items() for text in texts])
def test_what_the_machine_lacks_is_recognised(cause, text):
    obstacle, words = obstacle_in("A run failed.", f"an earlier line\n{text}\na later line")
    assert cause in obstacle.cause
    assert words == text


@pytest.mark.parametrize(
    "text",
    [
        "CUDA failure 700: an illegal memory access was encountered",
        "CUDA error cudaErrorInvalidConfiguration:invalid configuration argument",
        "CUDNN failure 3000: CUDNN_STATUS_NOT_SUPPORTED",
        "Shape mismatch attempting to re-use buffer. {1,4} != {2,4}",
    ],
)
def test_a_kernel_s_own_failure_is_no_obstacle(text):
    assert obstacle_in(text) is None
