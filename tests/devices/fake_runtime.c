/* Stands in for the CUDA runtime, as FAKE_MACHINE says. It has no call that makes a context, so the
 * probe would not link if it made one. */
#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool machine_is(const char *name)
{
    const char *machine = getenv("FAKE_MACHINE");
    return machine && strcmp(machine, name) == 0;
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    *driverVersion = machine_is("no driver") ? 0 : machine_is("old driver") ? 10020 : 13000;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    if (machine_is("no driver") || machine_is("old driver"))
        return cudaErrorInsufficientDriver;
    *count = 4;
    return cudaSuccess;
}

/* GPUs 0 and 1 are linked, 2 is alone, and 3 is broken. */
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device)
{
    *prop = (struct cudaDeviceProp){.name = "Fake", .totalGlobalMem = 80UL << 30, .major = 9};
    return device == 3 ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int *canAccessPeer, int device, int peerDevice)
{
    *canAccessPeer = device + peerDevice == 1;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetP2PAttribute(int *value, enum cudaDeviceP2PAttr attr, int srcDevice,
                                      int dstDevice)
{
    *value = attr == cudaDevP2PAttrNativeAtomicSupported && srcDevice != dstDevice;
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return error ? "unknown error" : "no error";
}
