/* The program behind `shardprop devices`: prints the GPUs as one JSON object.
 *
 * It makes only calls that need no context, since a context takes memory from a trainer's GPU. That
 * is why it cannot tell the free memory. */
#include <cuda_runtime_api.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

static json_t *version_text(int version)
{
    return json_sprintf("%d.%d", version / 1000, version % 1000 / 10);
}

static json_t *peers_of(int device, int count)
{
    json_t *peers = json_array();
    for (int peer = 0; peer < count; peer++) {
        int linked = 0, rank = 0, atomics = 0;
        if (peer == device || cudaDeviceCanAccessPeer(&linked, device, peer) || !linked)
            continue;
        cudaDeviceGetP2PAttribute(&rank, cudaDevP2PAttrPerformanceRank, device, peer);
        cudaDeviceGetP2PAttribute(&atomics, cudaDevP2PAttrNativeAtomicSupported, device, peer);
        json_array_append_new(peers, json_pack("{si si sb}", "index", peer, "performance_rank",
                                               rank, "native_atomics", atomics));
    }
    return peers;
}

static json_t *describe(int device, int count)
{
    struct cudaDeviceProp gpu;
    cudaError_t error = cudaGetDeviceProperties(&gpu, device);
    if (error)
        return json_pack("{si ss}", "index", device, "problem", cudaGetErrorString(error));
    return json_pack("{si ss sI so so}", "index", device, "name", gpu.name, "memory_bytes",
                     (json_int_t)gpu.totalGlobalMem, "compute_capability",
                     json_sprintf("%d.%d", gpu.major, gpu.minor), "peers", peers_of(device, count));
}

static json_t *problem_text(cudaError_t error, int driver)
{
    if (!driver)
        return json_string("no NVIDIA driver is installed");
    if (error == cudaErrorInsufficientDriver)
        return json_sprintf("the NVIDIA driver is too old for CUDA %d, which shardprop was built "
                            "with",
                            CUDART_VERSION / 1000);
    return json_string(cudaGetErrorString(error));
}

int main(void)
{
    int driver = 0, count = 0; /* a failed call leaves these unwritten */
    cudaDriverGetVersion(&driver);
    cudaError_t error = cudaGetDeviceCount(&count);

    json_t *devices = json_array();
    for (int device = 0; !error && device < count; device++)
        json_array_append_new(devices, describe(device, count));
    json_t *report = json_pack("{so so* so*}", "devices", devices, "driver_cuda_version",
                               driver ? version_text(driver) : NULL, "problem",
                               error ? problem_text(error, driver) : NULL);
    int status = json_dumpf(report, stdout, JSON_COMPACT) ? EXIT_FAILURE : EXIT_SUCCESS;
    json_decref(report);
    return status;
}
