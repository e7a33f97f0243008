/* Prints the soak's workload as JSON Lines: a few calls of every op that C rules answer or refuse.
 */
#include "client/json.h"
#include "core/propagate.h"
#include "proto/service/responder.h"
#include "tests/fuzz/draw.h"

#include <stdio.h>

enum { MOST_DRAWS = 300, ANSWERED_PER_OP = 3, REFUSED_PER_OP = 1 };

static enum error_code outcome_of(struct responder *responder, json_t *request)
{
    struct buffer packed = {0};
    pack_json(&packed, request);
    if (responder_read_request(responder, (struct text){packed.data, packed.length}))
        responder_propagate(responder);
    buffer_free(&packed);
    return responder->scope.error.code;
}

static void print_calls(struct responder *responder, struct dice *dice, const struct schema *schema,
                        bool sharded)
{
    int answered = 0, refused = 0;
    for (int draws = 0; draws < MOST_DRAWS && answered < ANSWERED_PER_OP; draws++) {
        json_t *request = draw_request(dice, schema, sharded);
        if (one_in(dice, 8))
            json_object_set_new(request, "explain", json_true());
        json_object_set_new(request, "tiers", json_pack("[s]", "native"));
        enum error_code code = outcome_of(responder, request);
        bool is_refusal = code == ERROR_OP || code == ERROR_NO_SHARDING;
        if (code ? is_refusal && refused++ < REFUSED_PER_OP : ++answered) {
            json_dumpf(request, stdout, JSON_COMPACT);
            putchar('\n');
        }
        json_decref(request);
    }
}

int main(void)
{
    struct catalog *catalog = catalog_create();
    struct responder responder;
    if (!catalog || !responder_init(&responder, catalog))
        return EXIT_FAILURE;
    struct dice dice = {1};
    for (int i = 0; i < schema_count; i++)
        for (int sharded = 0; sharded < 2; sharded++)
            if (op_covered(catalog_at(catalog, schemas[i].last_release, i), sharded))
                print_calls(&responder, &dice, &schemas[i], sharded);
    responder_destroy(&responder);
    catalog_destroy(catalog);
    return EXIT_SUCCESS;
}
