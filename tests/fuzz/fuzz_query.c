/* What `shardprop query` does before it sends: cutting text into requests, and tidying each. */
#include "client/cli/input.h"
#include "client/cli/tidy.h"
#include "tests/fuzz/draw.h"
#include "tests/fuzz/fuzzer.h"

#include <sys/socket.h>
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Datagrams, so that reads end anywhere. */
    int ends[2];
    EXPECT(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    size_t piece = 16 + size % MOST_PIECE_BYTES;
    for (size_t at = 0; at < size; at += piece)
        EXPECT(write(ends[1], data + at, size - at < piece ? size - at : piece) > 0);
    close(ends[1]);

    struct input input = {.name = "the input", .fd = ends[0], .line = 1};
    char note[NOTE_BYTES];
    size_t records = 0;
    for (struct record record; input_next(&input, &record); json_decref(record.json)) {
        EXPECT(++records <= size && record.line >= 1 && (size_t)record.line <= size + 1);
        EXPECT(record.json ? tidy_request(&tidier, record.json, note) || *note : *record.problem);
    }
    input_close(&input);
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
