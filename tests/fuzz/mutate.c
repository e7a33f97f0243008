#include "tests/fuzz/mutate.h"

#include "tests/fuzz/draw.h"

enum { MOST_PLACES = 4096 };

/* Where a value lies. In a list, `key` is that of the nearest map above. */
struct place {
    json_t *value, *parent;
    const char *key;
    size_t index;
};

struct places {
    size_t count;
    struct place at[MOST_PLACES];
};

typedef bool wanted_place(const struct place *place);

static void collect(struct place place, wanted_place *wanted, struct places *places)
{
    json_t *value = place.value;
    if (place.parent && places->count < MOST_PLACES && wanted(&place))
        places->at[places->count++] = place;
    for (size_t i = 0; i < json_array_size(value); i++)
        collect((struct place){json_array_get(value, i), value, place.key, i}, wanted, places);
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        collect((struct place){json_object_iter_value(at), value, json_object_iter_key(at), 0},
                wanted, places);
}

/* The result lasts until the next call. */
static const struct places *find(json_t *root, wanted_place *wanted)
{
    static struct places places;
    places.count = 0;
    collect((struct place){.value = root, .key = ""}, wanted, &places);
    return &places;
}

/* Its value is NULL if there is none. */
static struct place find_one(struct dice *dice, json_t *root, wanted_place *wanted)
{
    const struct places *places = find(root, wanted);
    return places->count ? places->at[roll(dice, places->count)] : (struct place){.key = ""};
}

static void replace(struct place place, json_t *value)
{
    if (json_is_array(place.parent))
        json_array_set_new(place.parent, place.index, value);
    else
        json_object_set_new(place.parent, place.key, value);
}

static bool is_any(const struct place *place)
{
    return place->value;
}

static bool is_int(const struct place *place)
{
    return json_is_integer(place->value);
}

static bool is_mesh(const struct place *place)
{
    return json_is_array(json_object_get(place->value, "shape"));
}

static bool is_call_int(const struct place *place)
{
    return is_int(place) && strcmp(place->key, "shape") != 0 &&
           strcmp(place->key, "coordinate") != 0;
}

static bool is_scalar(const struct place *place)
{
    return !json_is_array(place->value) && !json_is_object(place->value);
}

static bool is_list(const struct place *place)
{
    return json_is_array(place->value);
}

static bool is_tensor(const struct place *place)
{
    return json_is_array(json_object_get(place->value, "size"));
}

static int ndim_of(const json_t *tensor)
{
    return (int)json_array_size(json_object_get(tensor, "size"));
}

/* Integers */

static void set_integer(struct dice *dice, json_t *request, int64_t value)
{
    if (one_in(dice, 2)) {
        json_integer_set(find_one(dice, request, is_int).value, value);
        return;
    }
    json_int_t old = json_integer_value(find_one(dice, request, is_call_int).value);
    const struct places *ints = find(request, is_call_int);
    for (size_t i = 0; i < ints->count; i++)
        if (json_integer_value(ints->at[i].value) == old)
            json_integer_set(ints->at[i].value, value);
}

void inflate_integer(struct dice *dice, json_t *request)
{
    set_integer(dice, request, draw_huge(dice));
}

static void shrink_integer(struct dice *dice, json_t *request)
{
    set_integer(dice, request, one_in(dice, 8) ? roll(dice, 140) - 70 : roll(dice, 7) - 2);
}

/* Tensors */

static void add_dims(json_t *tensor, int count, int64_t size)
{
    for (int i = 0; i < count; i++) {
        json_array_insert_new(json_object_get(tensor, "size"), 0, json_integer(size));
        json_array_insert_new(json_object_get(tensor, "stride"), 0, json_integer(1));
    }
}

void inflate_dims(struct dice *dice, json_t *request)
{
    const struct places *tensors = find(request, is_tensor);
    int most = 0;
    for (size_t i = 0; i < tensors->count; i++)
        most = ndim_of(tensors->at[i].value) > most ? ndim_of(tensors->at[i].value) : most;
    int added = MAX_DIMS - most - roll(dice, 2), wide = one_in(dice, 2) ? 0 : added / 2;
    for (size_t i = 0; i < tensors->count; i++) {
        add_dims(tensors->at[i].value, added - wide, 1);
        add_dims(tensors->at[i].value, wide, 2);
    }
}

static void change_ndim(struct dice *dice, json_t *request)
{
    const struct places *tensors = find(request, is_tensor);
    bool adds = one_in(dice, 2), all = one_in(dice, 2);
    int size = roll(dice, 4);
    for (size_t i = 0; i < tensors->count; i++) {
        json_t *tensor = tensors->at[i].value;
        if (!all && one_in(dice, 2))
            continue;
        if (adds) {
            add_dims(tensor, 1, size);
        } else {
            json_array_remove(json_object_get(tensor, "size"), 0);
            json_array_remove(json_object_get(tensor, "stride"), 0);
        }
    }
}

/* Dense in some order, such as channels-last, or anything. */
static json_t *draw_strides(struct dice *dice, const json_t *tensor)
{
    int ndim = ndim_of(tensor), first = ndim ? roll(dice, ndim) : 0;
    json_t *strides = json_deep_copy(json_object_get(tensor, "size"));
    bool dense = !one_in(dice, 3);
    uint64_t next = 1;
    for (int step = -1; step < ndim && ndim; step++) {
        int d = step < 0 ? first : ndim - 1 - step;
        if (step >= 0 && d == first)
            continue;
        uint64_t size = json_integer_value(json_array_get(strides, d));
        json_array_set_new(strides, d, json_integer(dense ? (json_int_t)next : roll(dice, 5)));
        next *= size;
    }
    return strides;
}

static void describe_further(struct dice *dice, json_t *request)
{
    static const char *const counts[] = {"id", "storage", "storage_offset", "mesh"};
    static const char *const flags[] = {"is_conj", "is_neg", "strided_as_order", "is_nested"};
    json_t *tensor = find_one(dice, request, is_tensor).value;
    int kind = roll(dice, 8);
    if (kind < 3) {
        json_object_set_new(tensor, "stride", draw_strides(dice, tensor));
    } else if (kind < 6) {
        const char *key = PICK(dice, counts);
        json_object_set_new(tensor, key, json_integer(roll(dice, 2)));
    } else if (kind < 7) {
        const char *key = PICK(dice, flags);
        json_object_set_new(tensor, key, json_boolean(one_in(dice, 2)));
    } else {
        json_object_set_new(tensor, "device", draw_device(dice));
    }
}

static void set_everywhere(struct dice *dice, json_t *request)
{
    bool dtype = !one_in(dice, 3);
    json_t *value = dtype ? draw_dtype(dice) : draw_device(dice);
    const struct places *tensors = find(request, is_tensor);
    for (size_t i = 0; i < tensors->count; i++)
        json_object_set(tensors->at[i].value, dtype ? "dtype" : "device", value);
    json_decref(value);
}

/* Meshes */

static json_t *member_list(json_t *object, const char *key, const char *if_new)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_loads(if_new, 0, NULL));
    return json_object_get(object, key);
}

static void add_mesh_dim(struct dice *dice, json_t *request)
{
    member_list(request, "meshes", "[{\"shape\": []}]");
    const struct places *meshes = find(request, is_mesh);
    for (size_t i = 0; i < meshes->count; i++) {
        json_t *mesh = meshes->at[i].value;
        json_array_append_new(json_object_get(mesh, "shape"), json_integer(1 + roll(dice, 4)));
        json_array_append_new(json_object_get(mesh, "coordinate"), json_integer(0));
    }
    const struct places *tensors = find(request, is_tensor);
    for (size_t i = 0; i < tensors->count; i++) {
        json_t *tensor = tensors->at[i].value;
        json_array_append_new(member_list(tensor, "placements", "[]"),
                              draw_placement(dice, ndim_of(tensor)));
    }
}

void inflate_meshes(struct dice *dice, json_t *request)
{
    const json_t *mesh = find_one(dice, request, is_mesh).value;
    for (size_t m = json_array_size(json_object_get(mesh, "shape")); m < MAX_MESH_DIMS; m++)
        add_mesh_dim(dice, request);
}

static void move_tensor(struct dice *dice, json_t *request)
{
    json_t *tensor = find_one(dice, request, is_tensor).value;
    json_t *placements = json_object_get(tensor, "placements");
    int index = roll(dice, json_array_size(placements) + !json_array_size(placements));
    json_array_set_new(placements, index, draw_placement(dice, ndim_of(tensor)));
}

static void change_setting(struct dice *dice, json_t *request)
{
    json_t *mesh = find_one(dice, request, is_mesh).value;
    switch (roll(dice, 7)) {
    case 0:
        json_object_set_new(mesh, "devices_per_host", json_integer(1 + roll(dice, 4)));
        break;
    case 1:
        json_object_set_new(mesh, "device", draw_device(dice));
        break;
    case 2:
        json_object_set_new(request, "default_dtype", draw_dtype(dice));
        break;
    case 3:
        json_object_set_new(mesh, "names", json_pack("[o]", draw_word(dice)));
        break;
    default:
        json_object_set_new(request, "explain", json_true());
    }
}

/* Any value */

static void lengthen(json_t *list, size_t length)
{
    size_t given = json_array_size(list);
    for (size_t i = given; given && i < length; i++)
        json_array_append(list, json_array_get(list, i - given));
}

void inflate_lists(json_t *request, size_t length)
{
    json_t *args = json_object_get(request, "args"), *kwargs = json_object_get(request, "kwargs");
    for (size_t i = 0; i < json_array_size(args); i++)
        lengthen(json_array_get(args, i), length);
    for (void *at = json_object_iter(kwargs); at; at = json_object_iter_next(kwargs, at))
        lengthen(json_object_iter_value(at), length);
}

static void change_length(struct dice *dice, json_t *request)
{
    json_t *list = find_one(dice, request, is_list).value;
    size_t length = json_array_size(list);
    if (!length)
        json_array_append_new(list, json_integer(1));
    else if (one_in(dice, 2))
        json_array_remove(list, roll(dice, length));
    else if (one_in(dice, 8))
        lengthen(list, MAX_DIMS - 1 + roll(dice, 4));
    else
        json_array_append_new(list, json_deep_copy(json_array_get(list, roll(dice, length))));
}

/* The table is sorted, so the ops nearby are this one's variants, with much the same arguments. */
static json_t *draw_neighbour(struct dice *dice, const char *op)
{
    int index = 0;
    while (index < schema_count && strcmp(schemas[index].name, op) < 0)
        index++;
    return json_string(schemas[(index + schema_count - 4 + roll(dice, 9)) % schema_count].name);
}

static void change_scalar(struct dice *dice, json_t *request)
{
    struct place place = find_one(dice, request, is_scalar);
    const char *text = json_string_value(place.value);
    if (json_is_boolean(place.value))
        replace(place, json_boolean(json_is_false(place.value)));
    else if (!text)
        replace(place, draw_number(dice));
    else if (!strcmp(place.key, "op"))
        replace(place, draw_neighbour(dice, text));
    else if (dtype_parse(TEXT(text)) != DTYPE_NONE)
        replace(place, draw_dtype(dice));
    else
        replace(place, draw_word(dice));
}

static void transplant(struct dice *dice, json_t *request)
{
    wanted_place *wanted = one_in(dice, 2) ? is_tensor : is_any;
    json_t *value = find_one(dice, request, wanted).value;
    json_t *copy = one_in(dice, 4) ? json_null() : json_deep_copy(value);
    replace(find_one(dice, request, wanted), copy);
}

static void make_symbolic(struct dice *dice, json_t *request)
{
    replace(find_one(dice, request, is_int),
            json_pack("{sssisi}", "symbol", "u0", "min", 0, "max", 12));
}

/* Puts an expression in place of one integer, wherever that occurs. */
static void declare_symbols(struct dice *dice, json_t *request)
{
    static const char *const expressions[] = {
        "s",      "s",    "s",         "t",     "s + t - s", "Max(1, s)", "(2*s + 1)//2",
        "s*t//t", "s**2", "Mod(s, t)", "s - t", "u",         "(s",        "4611686018427387904*s"};
    json_t *args = json_object_get(request, "args");
    json_int_t hint = json_integer_value(find_one(dice, args, is_int).value);
    const struct places *places = find(args, is_int);
    const char *usual = PICK(dice, expressions);
    for (size_t i = 0; i < places->count; i++)
        if (json_integer_value(places->at[i].value) == hint)
            replace(places->at[i],
                    json_pack("{ss}", "symbol", one_in(dice, 8) ? PICK(dice, expressions) : usual));
    json_t *symbols = json_pack("{s{sI}s{sI}}", "s", "hint", hint, "t", "hint", hint);
    if (one_in(dice, 8))
        json_object_set_new(symbols, "u", json_pack("{si}", "min", 2));
    json_object_set_new(request, "symbols", symbols);
}

void mutate(struct dice *dice, json_t *request)
{
    typedef void edit(struct dice *, json_t *);
    static edit *const common[] = {
        inflate_integer, inflate_integer, inflate_integer, shrink_integer,   shrink_integer,
        change_ndim,     change_length,   change_scalar,   describe_further, describe_further,
        set_everywhere,  move_tensor,     change_setting,  transplant,       declare_symbols,
    };
    /* Most of these make every later run of the call slow. */
    static edit *const rare[] = {add_mesh_dim, add_mesh_dim, add_mesh_dim,  add_mesh_dim,
                                 inflate_dims, inflate_dims, make_symbolic, inflate_meshes};
    (one_in(dice, 12) ? PICK(dice, rare) : PICK(dice, common))(dice, request);
}
