#include "client/cli/gpu_flags.h"

#include "proto/text/size.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

/* These return 0 for what they cannot read. */

/* Makers count a GPU's memory in powers of 1024, whatever they call them. */
static double read_memory(const char *text)
{
    size_t bytes;
    return read_size(text, 1 << 10, &bytes) ? (double)bytes : 0;
}

static double read_tflops(const char *text)
{
    char *rest;
    double tflops = strtod(text, &rest);
    rest += strspn(rest, " ");
    return !*rest || !strcasecmp(rest, "tflops") ? tflops * 1e12 : 0;
}

/* Bytes and bits differ only in a letter's case, so the unit is needed. */
static double read_rate(const char *text)
{
    static const char prefixes[] = "KMGT";
    char *unit;
    double rate = strtod(text, &unit);
    struct text rest = TEXT(unit + strspn(unit, " "));
    const char *prefix = rest.length ? strchr(prefixes, toupper((unsigned char)*rest.at)) : NULL;
    if (!prefix)
        return 0;
    rest = TEXT(rest.at + 1);
    rate *= pow(text_skip(&rest, "i") ? 1024 : 1000, (double)(prefix - prefixes + 1));
    if (text_skip(&rest, "bit") || text_skip(&rest, "b"))
        rate /= 8;
    else if (!text_skip(&rest, "B"))
        return 0;
    return !rest.length || text_is(rest, "/s") || text_is(rest, "ps") ? rate : 0;
}

#define RATE "a rate with its unit, such as 50GB/s (bytes) or 400Gb/s (bits)"

static const struct {
    const char *flag, *key;
    double (*read)(const char *);
    const char *expected;
} figures[] = {
    {"memory", "memory", read_memory, "a size with its unit, such as 96GB"},
    {"tflops", "flops", read_tflops, "a number, such as 989"},
    {"memory-bandwidth", "memory_bandwidth", read_rate, RATE},
    {"link-bandwidth", "link_bandwidth", read_rate, RATE},
    {"network-bandwidth", "network_bandwidth", read_rate, RATE},
};

enum { FIGURE_COUNT = sizeof figures / sizeof *figures };

static const char *known_name(const char *name)
{
    for (int i = 0; i < GPU_COUNT; i++)
        if (!strcasecmp(name, gpus[i].name))
            return gpus[i].name;
    return NULL;
}

bool gpu_flags_are_valid(const struct invocation *invocation)
{
    const char *text = flag_value(invocation, "gpu");
    if (text && !known_name(text))
        return !misused(
            invocation,
            "--gpu takes " GPU_NAMES
            ", not '%s'; for another, give the nearest, with --memory, --tflops and the bandwidths",
            text);
    for (int i = 0; i < FIGURE_COUNT; i++) {
        text = flag_value(invocation, figures[i].flag);
        if (text && !(figures[i].read(text) >= 1 && figures[i].read(text) < 0x1p63))
            return !misused(invocation, "--%s takes %s, not '%s'", figures[i].flag,
                            figures[i].expected, text);
    }
    return true;
}

void apply_gpu_flags(const struct invocation *invocation, json_t *graph)
{
    json_t *stored = json_object_get(graph, "gpu");
    json_auto_t *gpu = json_object();
    const char *text = flag_value(invocation, "gpu");
    if (text)
        json_object_set_new(gpu, "name", json_string(known_name(text)));
    else if (json_is_object(stored))
        json_object_update(gpu, stored);
    else if (stored)
        json_object_set(gpu, "name", stored);
    for (int i = 0; i < FIGURE_COUNT; i++)
        if ((text = flag_value(invocation, figures[i].flag)))
            json_object_set_new(gpu, figures[i].key, json_real(figures[i].read(text)));
    if (json_object_size(gpu))
        json_object_set(graph, "gpu", gpu);
}
