#include "client/cli/bench/pattern.h"

#include "client/cli/command.h"
#include "client/json.h"
#include "proto/rpc.h"

#include <math.h>

/* Stands for base × scale^power. */
struct hole {
    size_t offset;
    int64_t base;
    int power;
};

static void cut_number(struct pattern *pattern, json_t *number, int power)
{
    if (!power || !json_is_integer(number)) {
        pack_json(&pattern->bytes, number);
        return;
    }
    struct hole hole = {pattern->bytes.length, json_integer_value(number), power};
    pattern->overflows |= fabs((double)hole.base) * pow(MOST_SCALE, power) > 0x1p62;
    buffer_append(&pattern->holes, &hole, sizeof hole);
}

static int64_t integer_at(const json_t *list, size_t index)
{
    return json_integer_value(json_array_get(list, index));
}

/* A stride grows with each stretched dimension that lies inside it. */
static int stride_power(const json_t *size, const json_t *stride, size_t dim, int64_t length)
{
    int power = 0;
    for (size_t inner = 0; inner < json_array_size(size); inner++)
        power += integer_at(size, inner) == length && integer_at(stride, inner) > 0 &&
                 integer_at(stride, inner) < integer_at(stride, dim);
    return power;
}

static void cut_tensor_field(struct pattern *pattern, const json_t *tensor, const char *key,
                             json_t *value, int64_t length)
{
    const json_t *size = json_object_get(tensor, "size");
    bool is_stride = !strcmp(key, "stride");
    if (!json_is_array(value) || (value != size && !is_stride)) {
        pack_json(&pattern->bytes, value);
        return;
    }
    pack_array(&pattern->bytes, json_array_size(value));
    for (size_t dim = 0; dim < json_array_size(value); dim++)
        cut_number(pattern, json_array_get(value, dim),
                   is_stride ? stride_power(size, value, dim, length)
                             : integer_at(size, dim) == length);
}

static void cut_arguments(struct pattern *pattern, json_t *json, struct stretch stretch, int depth)
{
    const char *key;
    size_t index;
    json_t *value;
    if (json_is_object(json)) {
        bool is_tensor = depth && json_object_get(json, "size");
        pack_map(&pattern->bytes, json_object_size(json));
        json_object_foreach (json, key, value) {
            pack_string(&pattern->bytes, key);
            if (is_tensor)
                cut_tensor_field(pattern, json, key, value, stretch.length);
            else
                cut_arguments(pattern, value, stretch, depth + 1);
        }
    } else if (json_is_array(json)) {
        pack_array(&pattern->bytes, json_array_size(json));
        json_array_foreach (json, index, value) {
            int64_t number = json_integer_value(value);
            if (depth && number > 1)
                cut_number(pattern, value,
                           stretch.position ? index + 1 == (size_t)stretch.position
                                            : number == stretch.length);
            else
                cut_arguments(pattern, value, stretch, depth + 1);
        }
    } else {
        pack_json(&pattern->bytes, json);
    }
}

struct pattern pattern_cut(json_t *request, struct stretch stretch)
{
    struct pattern pattern = {0};
    const char *key;
    json_t *value;
    pack_map(&pattern.bytes, json_object_size(request));
    json_object_foreach (request, key, value) {
        pack_string(&pattern.bytes, key);
        if (stretch.length && (!strcmp(key, "args") || !strcmp(key, "kwargs")))
            cut_arguments(&pattern, value, stretch, 0);
        else
            pack_json(&pattern.bytes, value);
    }
    if (pattern.bytes.failed || pattern.holes.failed)
        out_of_memory();
    return pattern;
}

void pattern_free(struct pattern *pattern)
{
    buffer_free(&pattern->bytes);
    buffer_free(&pattern->holes);
}

void pattern_write_call(const struct pattern *pattern, int64_t scale, uint32_t id,
                        struct buffer *out)
{
    const struct hole *holes = (const struct hole *)pattern->holes.data;
    size_t count = pattern->holes.length / sizeof *holes;
    const char *bytes = pattern->bytes.data;
    size_t end = count ? holes[0].offset : pattern->bytes.length;
    rpc_write_call(out, id, "propagate", (struct text){bytes, end});
    for (size_t i = 0; i < count; i++) {
        int64_t number = holes[i].base;
        for (int p = 0; p < holes[i].power; p++)
            number *= scale;
        pack_int(out, number);
        end = i + 1 < count ? holes[i + 1].offset : pattern->bytes.length;
        buffer_append(out, bytes + holes[i].offset, end - holes[i].offset);
    }
    if (out->failed)
        out_of_memory();
}
