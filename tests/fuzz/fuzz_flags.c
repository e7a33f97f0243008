/* The daemon's sizes, times and other flags. In each line of the input, the first byte picks a flag
 * and the rest is its value. */
#include "daemon/options.h"
#include "tests/fuzz/fuzzer.h"

#include <getopt.h>
#include <string.h>

enum { MOST_FLAGS = 64, MOST_GIVEN = 4 };

static char flags[MOST_FLAGS][32];
static int flag_count;

/* Takes the flags that have a value from --help, so that new ones are covered. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    char *help;
    size_t length;
    FILE *real = stdout;
    stdout = open_memstream(&help, &length);
    options_parse(&(struct options){0}, 2, (char *[]){"shardpropd", "--help", NULL});
    fclose(stdout);
    stdout = real;
    for (char *at = help, after; flag_count < MOST_FLAGS && (at = strstr(at, "\n  --")); at++)
        flag_count += sscanf(at, "%31s%c", flags[flag_count], &after) == 2 && after == ' ';
    free(help);
    EXPECT(flag_count);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size), *rest = text;
    char *words[2 * MOST_GIVEN + 2] = {"shardpropd"};
    int count = 1;
    for (char *line; count < 2 * MOST_GIVEN && (line = strsep(&rest, "\n")) && *line;) {
        words[count++] = flags[(unsigned char)*line % flag_count];
        words[count++] = strdup(line + 1); /* a block of its own, so that overruns are seen */
    }
    struct options options;
    optind = 0;
    if (options_parse(&options, count, words) == OPTIONS_SERVE) {
        EXPECT(options.buffer_memory >= 1 << 20 && options.pool.worker_memory >= 1 << 20);
        EXPECT(options.pool.workers >= 0 && options.pool.workers <= MAX_WORKERS);
        EXPECT(options.pool.timeout_ms && options.pool.idle_ms);
    }
    for (int i = 2; i < count; i += 2)
        free(words[i]);
    free(text);
    return 0;
}
