#include "daemon/options.h"

#include "core/meta/schema.h"
#include "daemon/log.h"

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

/* Takes 512M, 1.5G, 512Mi, 512MB and "512 MiB"; every unit is a power of 1024. */
static bool parse_size(const char *text, void *field)
{
    static const char prefixes[] = "KMGT";
    char *unit;
    double bytes = strtod(text, &unit);
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        bytes *= (double)(1ULL << (10 * (prefix - prefixes + 1)));
        unit += unit[1] == 'i' || unit[1] == 'I' ? 2 : 1;
    }
    if ((*unit && strcasecmp(unit, "B") != 0) || !(bytes >= 0x1p20 && bytes < 0x1p62))
        return false;
    *(size_t *)field = (size_t)bytes;
    return true;
}

static const struct kind path = {"PATH", "a path", parse_text};
static const struct kind group = {"GROUP", "a group's name or number", parse_text};
static const struct kind size = {"SIZE", "a size of at least 1M, such as 256M or 2G", parse_size};

#define FIELD(name) offsetof(struct options, name)

static const struct flag flags[] = {
    {"socket", "SHARDPROP_SOCKET", &path, FIELD(socket), NULL,
     "Listen here, instead of at $XDG_RUNTIME_DIR/shardprop.sock or, without that variable,\n"
     "      /tmp/shardprop-UID/shardprop.sock."},
    {"socket-group", "SHARDPROP_SOCKET_GROUP", &group, FIELD(socket_group), NULL,
     "Let this group connect too. Otherwise the socket is private to its user."},
    {"buffer-memory", "SHARDPROP_BUFFER_MEMORY", &size, FIELD(buffer_memory), "256M",
     "The most to hold in unfinished requests and unread answers, for all clients together."},
};

enum { FLAG_COUNT = sizeof flags / sizeof *flags, HELP = 'h', VERSION = 'V', FIRST_FLAG = 256 };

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
    puts("  --version\n  --help");
}

/* `given` is the flag's value on the command line, or NULL. */
static bool set_option(struct options *options, const struct flag *flag, const char *given)
{
    const char *inherited = getenv(flag->variable);
    const char *text = given ? given : inherited && *inherited ? inherited : flag->preset;
    if (!text || flag->kind->parse(text, (char *)options + flag->field))
        return true;
    log_line("%s%s needs %s, not \"%s\"", given ? "--" : "", given ? flag->name : flag->variable,
             flag->kind->expected, text);
    return false;
}

static enum options_outcome read_command_line(const char **given, int argc, char **argv)
{
    struct option known[FLAG_COUNT + 3] = {
        [FLAG_COUNT] = {"help", no_argument, NULL, HELP},
        [FLAG_COUNT + 1] = {"version", no_argument, NULL, VERSION},
    };
    for (int i = 0; i < FLAG_COUNT; i++)
        known[i] = (struct option){flags[i].name, required_argument, NULL, FIRST_FLAG + i};

    for (int found; (found = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (found) {
        case HELP:
            print_help();
            return OPTIONS_DONE;
        case VERSION:
            printf("shardpropd %s (rules for PyTorch %s)\n", SHARDPROP_VERSION,
                   schema_torch_version);
            return OPTIONS_DONE;
        case '?': /* getopt has named the fault */
            log_line("--help lists the flags");
            return OPTIONS_INVALID;
        default:
            given[found - FIRST_FLAG] = optarg;
        }
    }
    if (optind == argc)
        return OPTIONS_SERVE;
    log_line("unexpected argument \"%s\"; --help lists the flags", argv[optind]);
    return OPTIONS_INVALID;
}

enum options_outcome options_parse(struct options *options, int argc, char **argv)
{
    const char *given[FLAG_COUNT] = {0};
    enum options_outcome outcome = read_command_line(given, argc, argv);
    if (outcome != OPTIONS_SERVE)
        return outcome;

    *options = (struct options){0};
    for (int i = 0; i < FLAG_COUNT; i++)
        if (!set_option(options, &flags[i], given[i]))
            return OPTIONS_INVALID;
    if (options->socket_group && !options->socket) {
        log_line("--socket-group needs --socket, because the default folder is private");
        return OPTIONS_INVALID;
    }
    return OPTIONS_SERVE;
}
