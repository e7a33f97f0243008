#include "client/cli/source.h"

#include "client/cli/command.h"

#include <fcntl.h>
#include <unistd.h>

bool source_open(struct source *source, const char *path)
{
    *source = (struct source){.name = "standard input", .input.fd = STDIN_FILENO};
    if (!path || !strcmp(path, "-"))
        return true;
    source->name = path;
    source->input.fd = open(path, O_RDONLY | O_CLOEXEC);
    return source->input.fd >= 0 || !complain("cannot read %s: %m", path);
}

bool source_next(struct source *source, struct record *record)
{
    enum input_status status;
    while ((status = input_next(&source->input, record)) == INPUT_HUNGRY) {
        const char *problem = input_read(&source->input);
        if (problem) {
            source->failed = complain("cannot read %s: %s", source->name, problem);
            return false;
        }
    }
    return status == INPUT_RECORD;
}

void source_close(struct source *source)
{
    input_destroy(&source->input);
    if (source->input.fd != STDIN_FILENO)
        close(source->input.fd);
}
