/* What `shardprop query` does before it sends: cutting text into requests, and tidying each. */
#include "client/cli/input.h"
#include "client/cli/tidy.h"
#include "tests/fuzz/draw.h"
#include "tests/fuzz/fuzzer.h"

#include <unistd.h>

enum { MOST_PIECE_BYTES = 256 };

static struct tidier tidier;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    json_object_seed(1);
    tidier_init(&tidier);
    return 0;
}

/* Passes on one piece, so that reads end anywhere, or closes the pipe after the last. */
static void feed(struct text *rest, size_t piece, int *fd)
{
    piece = rest->length < piece ? rest->length : piece;
    EXPECT(write(*fd, rest->at, piece) == (ssize_t)piece);
    *rest = (struct text){rest->at + piece, rest->length - piece};
    if (!piece) {
        close(*fd);
        *fd = -1;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];
    EXPECT(pipe(ends) == 0);
    struct input input = {.fd = ends[0]};
    struct text rest = {(const char *)data, size};
    struct record record;
    char note[NOTE_BYTES];
    size_t records = 0;
    for (enum input_status status; (status = input_next(&input, &record)) != INPUT_END;) {
        if (status == INPUT_HUNGRY) {
            feed(&rest, 1 + size % MOST_PIECE_BYTES, &ends[1]);
            if (input_read(&input))
                break;
            continue;
        }
        EXPECT(++records <= size && record.line >= 1 && (size_t)record.line <= size);
        EXPECT(record.json ? tidy_request(&tidier, record.json, note) || *note : *record.problem);
        json_decref(record.json);
    }
    input_destroy(&input);
    close(ends[0]);
    if (ends[1] >= 0)
        close(ends[1]);
    return 0;
}

/* Now and then adds a whole request, which edits of bytes would never arrive at. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    struct dice dice = {seed};
    if (!one_in(&dice, 16))
        return LLVMFuzzerMutate(data, size, room);
    size_t kept = one_in(&dice, 2) ? size : 0;
    json_t *request = draw_request(&dice, &schemas[roll(&dice, schema_count)], one_in(&dice, 2));
    size_t added =
        json_dumpb(request, (char *)data + kept, room - kept, JSON_INDENT(roll(&dice, 2)));
    json_decref(request);
    return kept + added <= room ? kept + added : room;
}
