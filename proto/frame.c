#include "proto/frame.h"

enum { MAX_ANSWER_BYTES = 1 << 30, NEVER_USED = 0xc1 };

/* What the first bytes of a value say about it. */
struct head {
    uint64_t bytes; /* without its children; 0 if the head itself is cut */
    uint64_t children;
    bool is_container;
};

/* The formats from 0xc0 to 0xdf. */
static const struct format {
    uint8_t fixed_bytes;  /* the type byte, the length, and any payload of a constant size */
    uint8_t length_bytes; /* how wide its length is */
    uint8_t per_entry;    /* values for each unit of length; 0 where the length counts bytes */
} formats[32] = {
    {1, 0, 0}, {1, 0, 0}, {1, 0, 0}, {1, 0, 0},              /* nil, never used, false, true */
    {2, 1, 0}, {3, 2, 0}, {5, 4, 0},                         /* bin */
    {3, 1, 0}, {4, 2, 0}, {6, 4, 0},                         /* ext */
    {5, 0, 0}, {9, 0, 0},                                    /* float */
    {2, 0, 0}, {3, 0, 0}, {5, 0, 0}, {9, 0, 0},              /* uint */
    {2, 0, 0}, {3, 0, 0}, {5, 0, 0}, {9, 0, 0},              /* int */
    {3, 0, 0}, {4, 0, 0}, {6, 0, 0}, {10, 0, 0}, {18, 0, 0}, /* fixext */
    {2, 1, 0}, {3, 2, 0}, {5, 4, 0},                         /* str */
    {3, 2, 1}, {5, 4, 1}, {3, 2, 2}, {5, 4, 2},              /* array, map */
};

static uint64_t big_endian(const unsigned char *at, size_t count)
{
    uint64_t value = 0;
    for (size_t i = 0; i < count; i++)
        value = value << 8 | at[i];
    return value;
}

static inline struct head read_head(const unsigned char *at, size_t left)
{
    unsigned type = at[0];
    if (type < 0x80 || type >= 0xe0)
        return (struct head){1, 0, false};
    if (type < 0xa0)
        return (struct head){1, (uint64_t)(type & 0xf) << (type < 0x90), true};
    if (type < 0xc0)
        return (struct head){1 + (type & 0x1f), 0, false};

    struct format format = formats[type - 0xc0];
    if (left <= format.length_bytes)
        return (struct head){0};
    uint64_t length = big_endian(at + 1, format.length_bytes);
    if (format.per_entry)
        return (struct head){format.fixed_bytes, length * format.per_entry, true};
    return (struct head){format.fixed_bytes + length, 0, false};
}

static enum frame_status refuse(struct frame_scanner *scanner, const char *problem)
{
    scanner->code = ERROR_LIMIT;
    scanner->problem = problem;
    scanner->skipping = true;
    return FRAME_REFUSED;
}

static enum frame_status junk(struct frame_scanner *scanner, const char *problem)
{
    scanner->code = ERROR_BAD_REQUEST;
    scanner->problem = problem;
    return FRAME_JUNK;
}

/* Notes a list or map, after which `unseen` values are left. Returns the limit that it passes. */
static const char *open_container(struct frame_scanner *scanner, uint64_t unseen, uint64_t children)
{
    /* Only a container raises `unseen`, so this is soon enough to close the finished ones. */
    while (scanner->level && scanner->closes[scanner->level - 1] > unseen)
        scanner->level--;
    if (scanner->level == MAX_FRAME_LEVELS)
        return "the message is nested more than 32 levels deep";
    scanner->closes[scanner->level++] = (uint32_t)unseen;
    scanner->values += children;
    if (scanner->values > (scanner->reads_answers ? MAX_ANSWER_BYTES : MAX_FRAME_VALUES))
        return "the message holds more than 2,000,000 values";
    return NULL;
}

/* Passes as many values as have arrived. FRAME_PARTIAL means that it found no fault. */
static enum frame_status pass_values(struct frame_scanner *scanner, const unsigned char *bytes,
                                     size_t length)
{
    uint64_t offset = scanner->offset, unseen = scanner->unseen;
    const char *problem = NULL;
    while (unseen && offset < length && !problem) {
        if (bytes[offset] == NEVER_USED)
            return junk(scanner, "the message is not valid MessagePack");
        struct head head = read_head(bytes + offset, length - offset);
        if (!head.bytes)
            break;
        offset += head.bytes;
        unseen--;
        if (head.is_container && !scanner->skipping)
            problem = open_container(scanner, unseen, head.children);
        unseen += head.children;
    }
    scanner->offset = offset;
    scanner->unseen = unseen;
    return problem ? refuse(scanner, problem) : FRAME_PARTIAL;
}

static bool is_list(unsigned type)
{
    return (type & 0xf0) == 0x90 || type == 0xdc || type == 0xdd;
}

enum frame_status frame_scan(struct frame_scanner *scanner, const char *bytes, size_t length,
                             size_t *used)
{
    *used = 0;
    if (!scanner->started) {
        if (!length)
            return FRAME_PARTIAL;
        if (!is_list((unsigned char)bytes[0]))
            return junk(scanner, "the message is not MessagePack-RPC: [0, id, method, [params]]");
        scanner->started = true;
        scanner->skipping = false;
        scanner->level = 0;
        scanner->offset = 0;
        scanner->values = scanner->unseen = 1;
    }
    enum frame_status fault = pass_values(scanner, (const unsigned char *)bytes, length);
    if (fault != FRAME_PARTIAL)
        return fault;

    uint64_t most = scanner->reads_answers ? MAX_ANSWER_BYTES : MAX_FRAME_BYTES;
    if (!scanner->skipping && scanner->offset + scanner->unseen > most)
        return refuse(scanner, "the message is larger than 16 MiB");
    if (!scanner->skipping && scanner->room && scanner->offset + scanner->unseen > scanner->room)
        return refuse(scanner, "the message is larger than half of the daemon's --buffer-memory");
    if (!scanner->unseen && scanner->offset <= length) {
        *used = scanner->offset;
        scanner->started = false;
        return scanner->skipping ? FRAME_SKIPPED : FRAME_WHOLE;
    }
    if (scanner->skipping) {
        *used = scanner->offset < length ? scanner->offset : length;
        scanner->offset -= *used;
    }
    return FRAME_PARTIAL;
}

/* Unpacking. The scanner has checked every length and the depth, so nothing is checked again. */

struct unpacker {
    struct scope *scope;
    const unsigned char *end;
};

static const unsigned char *unpack_container(const struct unpacker *unpacker,
                                             const unsigned char *at, struct head head,
                                             msgpack_object *object);

/* A long string, a bin or an ext. */
static void unpack_payload(const unsigned char *at, struct head head, msgpack_object *object)
{
    struct format format = formats[at[0] - 0xc0];
    size_t start = format.length_bytes ? format.fixed_bytes : 2;
    uint32_t size = (uint32_t)(head.bytes - start);
    const char *payload = (const char *)at + start;
    if (at[0] >= 0xd9)
        *object = (msgpack_object){MSGPACK_OBJECT_STR, .via.str = {size, payload}};
    else if (at[0] <= 0xc6)
        *object = (msgpack_object){MSGPACK_OBJECT_BIN, .via.bin = {size, payload}};
    else
        *object =
            (msgpack_object){MSGPACK_OBJECT_EXT, .via.ext = {(int8_t)payload[-1], size, payload}};
}

/* Returns the end of the value. */
static inline const unsigned char *unpack_value(const struct unpacker *unpacker,
                                                const unsigned char *at, msgpack_object *object)
{
    unsigned type = at[0];
    if ((type & 0xe0) == 0xa0) {
        object->type = MSGPACK_OBJECT_STR;
        object->via.str = (msgpack_object_str){type & 0x1f, (const char *)at + 1};
        return at + 1 + (type & 0x1f);
    }
    object->type = MSGPACK_OBJECT_POSITIVE_INTEGER;
    object->via.u64 = type;
    if (type < 0x80)
        return at + 1;

    size_t left = (size_t)(unpacker->end - at);
    struct head head = read_head(at, left);
    if (head.is_container)
        return unpack_container(unpacker, at, head, object);
    if (type >= 0xcc && type <= 0xcf) {
        object->via.u64 = big_endian(at + 1, head.bytes - 1);
    } else if ((type >= 0xc4 && type <= 0xc9) || (type >= 0xd4 && type <= 0xdb)) {
        unpack_payload(at, head, object);
    } else {
        /* What is rare is left to msgpack-c. It needs no zone for what holds no pointer. */
        msgpack_unpack((const char *)at, head.bytes, NULL, NULL, object);
    }
    return at + head.bytes;
}

static const unsigned char *unpack_container(const struct unpacker *unpacker,
                                             const unsigned char *at, struct head head,
                                             msgpack_object *object)
{
    /* A map's pairs lie as a list of twice the length would. */
    _Static_assert(sizeof(msgpack_object_kv) == 2 * sizeof *object, "a pair has padding");
    msgpack_object *children = NEW(unpacker->scope, msgpack_object, head.children);
    if (is_list(at[0])) {
        object->type = MSGPACK_OBJECT_ARRAY;
        object->via.array = (msgpack_object_array){(uint32_t)head.children, children};
    } else {
        object->type = MSGPACK_OBJECT_MAP;
        object->via.map = (msgpack_object_map){(uint32_t)head.children / 2, (void *)children};
    }
    at += head.bytes;
    for (uint64_t i = 0; i < head.children; i++)
        at = unpack_value(unpacker, at, &children[i]);
    return at;
}

msgpack_object frame_unpack(struct scope *scope, struct text frame)
{
    const unsigned char *at = (const unsigned char *)frame.at;
    msgpack_object object;
    unpack_value(&(struct unpacker){scope, at + frame.length}, at, &object);
    return object;
}

static void advance(struct text *bytes, size_t count)
{
    *bytes = (struct text){bytes->at + count, bytes->length - count};
}

msgpack_object frame_take(struct scope *scope, struct text *bytes)
{
    const unsigned char *at = (const unsigned char *)bytes->at;
    msgpack_object object;
    advance(
        bytes,
        (size_t)(unpack_value(&(struct unpacker){scope, at + bytes->length}, at, &object) - at));
    return object;
}

bool frame_enter(struct text *bytes, msgpack_object_type type, uint32_t *count)
{
    const unsigned char *at = (const unsigned char *)bytes->at;
    struct head head = read_head(at, bytes->length);
    if (!head.is_container || is_list(at[0]) != (type == MSGPACK_OBJECT_ARRAY))
        return false;
    *count = (uint32_t)(is_list(at[0]) ? head.children : head.children / 2);
    advance(bytes, head.bytes);
    return true;
}

void frame_skip(struct text *bytes, uint64_t *unseen, int most)
{
    for (; most && *unseen; most--) {
        struct head head = read_head((const unsigned char *)bytes->at, bytes->length);
        *unseen += head.children - 1;
        advance(bytes, head.bytes);
    }
}
