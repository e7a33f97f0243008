/* The flags that describe a GPU and its links. */
#pragma once

#include "client/cli/command.h"
#include "core/training/roofline.h"

#define GPU_FLAGS                                                                       \
    {"gpu", "NAME", GPU_NAMES "; h100 unless the file says. The next five change it"},  \
        {"memory", "SIZE", "a GPU's memory, such as 96GB"},                             \
        {"tflops", "N", "its dense bfloat16 rate, such as 989"},                        \
        {"memory-bandwidth", "RATE", "such as 2.4TB/s"},                                \
        {"link-bandwidth", "RATE", "within a host, in one direction, such as 450GB/s"}, \
    {                                                                                   \
        "network-bandwidth", "RATE", "between hosts, for each GPU, such as 400Gb/s"     \
    }

/* Reports the first bad one as misused() does. */
bool gpu_flags_are_valid(const struct invocation *invocation);

/* Sets the graph's "gpu", if any of them was given. */
void apply_gpu_flags(const struct invocation *invocation, json_t *graph);
