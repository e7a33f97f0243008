#include "daemon/options.h"

#include "proto/text/size.h"

#include "core/meta/schema.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

struct kind {
    const char *placeholder, *expected;
    bool (*parse)(const char *text, void *field);
};

struct flag {
    const char *name, *variable;
    const struct kind *kind;
    size_t field;
    const char *preset, *help;
};

static bool parse_text(const char *text, void *field)
{
    *(const char **)field = text;
    return *text;
}

static bool parse_size(const char *text, void *field)
{
    return read_size(text, 0x1p20, field);
}

static bool parse_any_size(const char *text, void *field)
{
    return isdigit((unsigned char)*text) && read_size(text, 0, field);
}

/* Takes 30, 0.5 and 30s, and stores milliseconds. */
static bool parse_seconds(const char *text, void *field)
{
    char *unit;
    double seconds = strtod(text, &unit);
    unit += strspn(unit, " ");
    if ((*unit && strcmp(unit, "s") != 0) || !(seconds >= 0.001 && seconds <= 1e9))
        return false;
    *(uint64_t *)field = (uint64_t)(seconds * 1000 + 0.5);
    return true;
}

static bool parse_count(const char *text, void *field)
{
    char *end;
    long count = strtol(text, &end, 10);
    *(int *)field = (int)count;
    return end > text && !*end && count >= 0 && count <= MAX_WORKERS;
}

static bool parse_ceiling(const char *text, void *field)
{
    for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
        *(enum tier *)field = tier;
        if (strcasecmp(text, tier == TIER_NATIVE ? "off" : tier_names[tier]) == 0)
            return true;
    }
    return false;
}

static bool parse_log_format(const char *text, void *field)
{
    bool json = strcasecmp(text, "json") == 0;
    *(enum log_format *)field = json ? LOG_JSON : LOG_TEXT;
    return json || strcasecmp(text, "text") == 0;
}

static bool parse_address(const char *text, void *field)
{
    return tcp_address_parse(text, field);
}

/* Adds to the list, so that the flag can be repeated. */
static bool parse_names(const char *text, void *field)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (isascii(*at) && !isalnum(*at) && !strchr("_-., ", *at))
            return false;
    char *list = field;
    size_t used = strlen(list), room = NAME_LIST_BYTES - used;
    return (size_t)snprintf(list + used, room, "%s,", text) < room;
}

static const struct kind path = {"PATH", "a path", parse_text};
static const struct kind group = {"GROUP", "a group's name or number", parse_text};
static const struct kind size = {"SIZE", "a size of at least 1M, such as 256M or 2G", parse_size};
static const struct kind any_size = {"SIZE", "a size, such as 0 or 64M", parse_any_size};
static const struct kind seconds = {"SECONDS", "a positive number of seconds", parse_seconds};
static const struct kind count = {"N", "a whole number from 0 to 256", parse_count};
static const struct kind ceiling = {"off|fake|eager", "off, fake or eager", parse_ceiling};
static const struct kind log_format = {"text|json", "text or json", parse_log_format};
static const struct kind address = {
    "[HOST:]PORT", "a port or an address, such as 9464, 0.0.0.0:9464 or [::1]:9464", parse_address};
static const struct kind modules = {"MODULE", "names of Python modules, not paths", parse_names};
static const struct kind namespaces = {"NAME", "names of op namespaces", parse_names};

#define FIELD(name) offsetof(struct options, name)

static const struct flag flags[] = {
    {"socket", "SHARDPROP_SOCKET", &path, FIELD(socket), NULL,
     "Listen here, instead of at $XDG_RUNTIME_DIR/shardprop.sock or, without that variable,\n"
     "      /tmp/shardprop-UID/shardprop.sock."},
    {"socket-group", "SHARDPROP_SOCKET_GROUP", &group, FIELD(socket_group), NULL,
     "Let this group connect too. Otherwise the socket is private to its user."},
    {"buffer-memory", "SHARDPROP_BUFFER_MEMORY", &size, FIELD(buffer_memory), "256M",
     "The most to hold in unfinished requests and unread answers, for all clients together."},
    {"metrics", "SHARDPROP_METRICS", &address, FIELD(metrics), NULL,
     "Serve Prometheus metrics at /metrics and a health check at /healthz, over HTTP with no\n"
     "      password. A bare PORT is on 127.0.0.1; 0.0.0.0:PORT lets other hosts in."},
    {"log-format", "SHARDPROP_LOG_FORMAT", &log_format, FIELD(log_format), "text",
     "Write the log, on standard error, as plain lines or as one JSON object for each line."},
    {"fallback", "SHARDPROP_FALLBACK", &ceiling, FIELD(pool.ceiling), "eager",
     "How far a request that no C rule answers may go: nowhere, to FakeTensor and DTensor, or\n"
     "      on to the real kernel."},
    {"python", "SHARDPROP_PYTHON", &path, FIELD(pool.python), NULL,
     "The Python, with PyTorch, that workers run. The default is the one that pip installed\n"
     "      shardprop for, else python3."},
    {"workers", "SHARDPROP_WORKERS", &count, FIELD(pool.workers), "2",
     "The most workers at one time. 0 is the same as --fallback off."},
    {"worker-memory", "SHARDPROP_WORKER_MEMORY", &size, FIELD(pool.worker_memory), "1G",
     "What each worker may take beyond PyTorch itself."},
    {"worker-timeout", "SHARDPROP_WORKER_TIMEOUT", &seconds, FIELD(pool.timeout_ms), "30",
     "How long a worker may take for one request."},
    {"worker-idle", "SHARDPROP_WORKER_IDLE", &seconds, FIELD(pool.idle_ms), "60",
     "Stop a worker that has been idle this long, and unload PyTorch after ten times as long."},
    {"worker-import", "SHARDPROP_WORKER_IMPORT", &modules, FIELD(pool.imports), NULL,
     "Have workers import this module, for its custom ops. Repeat it, or use commas."},
    {"eager-namespace", "SHARDPROP_EAGER_NAMESPACE", &namespaces, FIELD(pool.eager_namespaces),
     NULL, "Let workers run this namespace's real kernels. Repeat it, or use commas."},
    {"worker-gpu", "SHARDPROP_WORKER_GPU", &count, FIELD(pool.gpu), NULL,
     "Let workers run kernels that exist only for CUDA on this GPU."},
    {"cache-memory", "SHARDPROP_CACHE_MEMORY", &any_size, FIELD(pool.cache_memory), "64M",
     "The most to keep of workers' answers."},
};

enum { FLAG_COUNT = sizeof flags / sizeof *flags };
enum { NO_FLAG = 1, HELP = 'h', VERSION = 'V', FIRST_FLAG = 256 };

static void print_help(void)
{
    puts("usage: shardpropd [FLAG]...\n\n"
         "Answers questions about tensor layouts and DTensor sharding on a Unix socket.\n"
         "Stays in the foreground. SIGTERM or SIGINT stops it after the requests in flight.\n"
         "A flag overrides the environment variable beside it.\n");
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
        printf("  --%s %s  [%s]\n      %s\n", flag->name, flag->kind->placeholder, flag->variable,
               flag->help);
        if (flag->preset)
            printf("      The default is %s.\n", flag->preset);
    }
    puts("  --version\n      Print the version, and the PyTorch that the rules match.\n"
         "  --help\n      Print this help.\n\n"
         "A SIZE is written as 512M or 1.5G, in powers of 1024. The exit status is 0 after a "
         "signal,\n"
         "1 if the daemon could not start, and 2 for a bad flag. For example:\n\n"
         "  shardpropd --workers 4 --worker-memory 2G --metrics 9464 --log-format json\n\n"
         "`shardprop run -- COMMAND` starts a trainer that uses the daemon, and `shardprop stats`\n"
         "shows what it has answered.");
}

/* `given` is the flag's value on the command line, or NULL. */
static const char *value_of(const struct flag *flag, const char *given)
{
    const char *inherited = getenv(flag->variable);
    return given ? given : inherited && *inherited ? inherited : flag->preset;
}

static bool set_option(struct options *options, const struct flag *flag, const char *given)
{
    const char *text = value_of(flag, given);
    if (!text || flag->kind->parse(text, (char *)options + flag->field))
        return true;
    log_error("%s%s needs %s, not \"%s\"", given ? "--" : "", given ? flag->name : flag->variable,
              flag->kind->expected, text);
    return false;
}

/* Prints nothing. Gives ':' for a missing value, '?' for an unknown flag and -1 at the end. */
static int next_flag(int argc, char **argv)
{
    struct option known[FLAG_COUNT + 3] = {
        [FLAG_COUNT] = {"help", no_argument, NULL, HELP},
        [FLAG_COUNT + 1] = {"version", no_argument, NULL, VERSION},
    };
    for (int i = 0; i < FLAG_COUNT; i++)
        known[i] = (struct option){flags[i].name, required_argument, NULL, FIRST_FLAG + i};
    return getopt_long(argc, argv, "-:h", known, NULL);
}

/* Ahead of the other flags, so that a complaint about one of them is in that format too. */
static void choose_log_format(int argc, char **argv)
{
    const struct flag *flag = flags;
    while (flag->kind != &log_format)
        flag++;
    const char *given = NULL;
    for (int found; (found = next_flag(argc, argv)) != -1;)
        if (found == FIRST_FLAG + (flag - flags))
            given = optarg;
    optind = 0;
    enum log_format format;
    parse_log_format(value_of(flag, given), &format);
    log_set_format(format);
}

static enum options_outcome misused(const char *fault, const char *argument)
{
    log_error("%s \"%s\"; --help lists the flags", fault, argument);
    return OPTIONS_INVALID;
}

static enum options_outcome read_command_line(struct options *options, bool *given, int argc,
                                              char **argv)
{
    for (int at = 1, found; (found = next_flag(argc, argv)) != -1; at = optind) {
        switch (found) {
        case HELP:
            print_help();
            return OPTIONS_DONE;
        case VERSION:
            printf("shardpropd %s (rules for PyTorch %s to %s)\n", SHARDPROP_VERSION,
                   release_versions[OLDEST_RELEASE], release_versions[NEWEST_RELEASE]);
            return OPTIONS_DONE;
        case NO_FLAG:
            return misused("unexpected argument", argv[at]);
        case ':':
            return misused("a value is missing after", argv[at]);
        case '?':
            return misused("unknown flag", argv[at]);
        default:
            if (optarg == argv[optind - 1] && !strncmp(optarg, "--", 2))
                return misused("a value is missing after", argv[at]);
            given[found - FIRST_FLAG] = true;
            if (!set_option(options, &flags[found - FIRST_FLAG], optarg))
                return OPTIONS_INVALID;
        }
    }
    return optind == argc ? OPTIONS_SERVE : misused("unexpected argument", argv[optind]);
}

enum options_outcome options_parse(struct options *options, int argc, char **argv)
{
    *options = (struct options){.pool.gpu = NO_GPU};
    choose_log_format(argc, argv);
    bool given[FLAG_COUNT] = {0};
    enum options_outcome outcome = read_command_line(options, given, argc, argv);
    if (outcome != OPTIONS_SERVE)
        return outcome;

    for (int i = 0; i < FLAG_COUNT; i++)
        if (!given[i] && !set_option(options, &flags[i], NULL))
            return OPTIONS_INVALID;
    if (!options->pool.workers)
        options->pool.ceiling = TIER_NATIVE;
    if (options->socket_group && !options->socket) {
        log_error("--socket-group needs --socket, because the default folder is private");
        return OPTIONS_INVALID;
    }
    return OPTIONS_SERVE;
}
