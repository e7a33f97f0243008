#include "tests/unit/proto/fixtures.h"

#define BYTES(literal) ((struct text){literal, sizeof(literal) - 1})

static enum frame_status scan_once(struct text bytes, struct frame_scanner *scanner)
{
    size_t used;
    *scanner = (struct frame_scanner){0};
    return frame_scan(scanner, bytes.at, bytes.length, &used);
}

/* Feeds a stream in pieces as a connection would. Writes a letter for each event. */
static size_t feed(struct text stream, size_t piece, char *events)
{
    struct frame_scanner scanner = {0};
    struct buffer held = {0};
    size_t most_held = 0;
    for (size_t at = 0; at < stream.length; at += piece) {
        buffer_append(&held, stream.at + at,
                      stream.length - at < piece ? stream.length - at : piece);
        most_held = held.length > most_held ? held.length : most_held;
        enum frame_status status;
        do {
            size_t used;
            status = frame_scan(&scanner, held.data, held.length, &used);
            buffer_drop(&held, used);
            if (status != FRAME_PARTIAL)
                *events++ = " WRSJ"[status];
        } while (status != FRAME_PARTIAL && status != FRAME_JUNK);
        if (status == FRAME_JUNK)
            break;
    }
    *events = '\0';
    buffer_free(&held);
    return most_held;
}

START_TEST(reads_as_msgpack_c_does_for_every_type_byte)
{
    for (int type = 0; type < 256; type++) {
        /* Lengths of every width are read from these bytes. */
        for (int one_at = 2; one_at < 6 && type != 0xc1; one_at++) {
            char bytes[600] = {(char)0x91, (char)type};
            bytes[one_at] = 1;
            size_t used, expected = 0;
            struct frame_scanner scanner = {0};
            if (frame_scan(&scanner, bytes, sizeof bytes, &used) != FRAME_WHOLE) {
                ck_assert_int_lt(one_at, 5);
                continue;
            }
            msgpack_unpacked unpacked;
            msgpack_unpacked_init(&unpacked);
            ck_assert_int_gt(msgpack_unpack_next(&unpacked, bytes, sizeof bytes, &expected), 0);
            struct scope scope = {0};
            msgpack_object own = frame_unpack(&scope, (struct text){bytes, used});
            ck_assert_msg(msgpack_object_equal(own, unpacked.data), "type byte %#x", type);
            scope_destroy(&scope);
            msgpack_unpacked_destroy(&unpacked);
            ck_assert_uint_eq(used, expected);
        }
    }
}
END_TEST

START_TEST(a_cut_frame_is_partial_at_every_length)
{
    struct buffer frame = packed("[0, 70000, 'propagate', [" MM_REQUEST ", 1.5, -70000]]");
    struct frame_scanner scanner;
    for (size_t length = 0; length < frame.length; length++)
        ck_assert_int_eq(scan_once((struct text){frame.data, length}, &scanner), FRAME_PARTIAL);
    ck_assert_int_eq(scan_once(text_of(frame), &scanner), FRAME_WHOLE);
    buffer_free(&frame);
}
END_TEST

static void nest(struct buffer *out, int levels)
{
    for (int i = 0; i < levels; i++)
        pack_array(out, 1);
    pack_nil(out);
}

START_TEST(frames_after_a_refused_one_are_found_however_they_arrive)
{
    struct buffer stream = {0};
    nest(&stream, MAX_FRAME_LEVELS);
    nest(&stream, MAX_FRAME_LEVELS + 1);
    pack_array(&stream, 3); /* siblings do not add up to depth */
    for (int i = 0; i < 3; i++)
        nest(&stream, MAX_FRAME_LEVELS - 1);
    nest(&stream, 500);
    rpc_write_call(&stream, 1, "hello", TEXT(""));
    for (size_t piece = 1; piece < stream.length; piece += 1 + piece / 4) {
        char events[16];
        feed(text_of(stream), piece, events);
        ck_assert_str_eq(events, "WRSWRSW");
    }
    buffer_free(&stream);
}
END_TEST

START_TEST(declared_lengths_are_refused_before_their_bytes_arrive)
{
    const struct text frames[] = {
        BYTES("\xdd\xff\xff\xff\xff"),     BYTES("\x91\xdf\xff\xff\xff\xff"),
        BYTES("\x91\xdb\xff\xff\xff\xff"), BYTES("\x91\xc6\x01\x00\x00\x00"),
        BYTES("\x91\xc9\x7f\x00\x00\x00"), BYTES("\x92\xdd\x00\x0f\x42\x40\xdd\x00\x0f\x42\x40"),
    };
    for (size_t i = 0; i < sizeof frames / sizeof *frames; i++) {
        struct frame_scanner scanner;
        ck_assert_int_eq(scan_once(frames[i], &scanner), FRAME_REFUSED);
        ck_assert_int_eq(scanner.code, ERROR_LIMIT);
    }
}
END_TEST

static void fill(struct buffer *out, size_t count)
{
    ck_assert(buffer_reserve(out, count));
    memset(out->data + out->length, 0, count);
    out->length += count;
}

START_TEST(the_limits_are_exact_and_a_refused_frame_is_not_held)
{
    int over = _i;
    struct buffer bytes = {0}, values = {0};
    pack_array(&bytes, 1);
    msgpack_pack_str(PACKER(&bytes), MAX_FRAME_BYTES - 6 + over);
    fill(&bytes, MAX_FRAME_BYTES - 6 + over);
    pack_array(&values, MAX_FRAME_VALUES - 1 + over);
    fill(&values, MAX_FRAME_VALUES - 1 + over);

    char events[8];
    ck_assert_uint_eq(feed(text_of(bytes), 4096, events), over ? 4096 : MAX_FRAME_BYTES);
    ck_assert_str_eq(events, over ? "RS" : "W");
    /* A byte at a time, this would not end if the scanner went back over what it has seen. */
    feed(text_of(values), 1, events);
    ck_assert_str_eq(events, over ? "RS" : "W");
    buffer_free(&bytes);
    buffer_free(&values);
}
END_TEST

START_TEST(other_protocols_are_junk)
{
    struct frame_scanner scanner;
    ck_assert_int_eq(scan_once(TEXT("GET / HTTP/1.1\r\n"), &scanner), FRAME_JUNK);
    ck_assert_int_eq(scan_once(TEXT("{\"op\": 1}"), &scanner), FRAME_JUNK);
    struct text bytes = BYTES("\x94\x00\x07\xc1");
    ck_assert_int_eq(scan_once(bytes, &scanner), FRAME_JUNK);
    struct buffer out = {0};
    respond_to_refused(&scanner, bytes, &out);
    assert_packed(text_of(out), "[1, 7, {'code': 'bad_request', "
                                "'message': 'the message is not valid MessagePack'}, null]");
    buffer_free(&out);
}
END_TEST

TCase *frame_tests(void)
{
    TCase *tests = tcase_create("frame");
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, reads_as_msgpack_c_does_for_every_type_byte);
    tcase_add_test(tests, a_cut_frame_is_partial_at_every_length);
    tcase_add_test(tests, frames_after_a_refused_one_are_found_however_they_arrive);
    tcase_add_test(tests, declared_lengths_are_refused_before_their_bytes_arrive);
    tcase_add_loop_test(tests, the_limits_are_exact_and_a_refused_frame_is_not_held, 0, 2);
    tcase_add_test(tests, other_protocols_are_junk);
    return tests;
}
