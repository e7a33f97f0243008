/* The expected moves are those of DTensor 2.14.1, for 1024 x 512 floats on a 2 x 4 mesh. */
#include "core/shard/plan.h"
#include "tests/unit/shard/cases.h"

struct example {
    const char *from[2], *to[2];
    bool strided_as_order;
    const char *steps; /* mesh dimension, new placement, collective, KiB; NULL if refused */
    double cost;       /* 0 where DTensor's own figure leaves strided shards out */
};

static const struct example examples[] = {
    {{"S(0)", "P(sum)"}, {"S(0)", "P(sum)"}, true, "", 0},
    {{"S(0)", "S(0)"},
     {"R", "S(0)"},
     true,
     "1 R all_gather 1024; 0 R all_gather 2048; 1 S(0) local 0; ",
     35.08670895096921},
    {{"P(sum)", "S(0)"},
     {"S(1)", "S(1)"},
     true,
     "1 R all_gather 2048; 0 S(1) reduce_scatter 2048; 1 S(1) local 0; ",
     43.43815564424173},
    {{"R", "S(0)"}, {"R", "S(1)"}, true, "1 S(1) all_to_all 512; ", 0},
    {{"_S(0,4)", "S(0)"}, {"R", "S(0)"}, true, "0 R all_gather 512; ", 0},
    {{"_S(0,4)", "S(0)"},
     {"R", "S(0)"},
     false,
     "1 R all_gather 1024; 0 R all_gather 2048; 1 S(0) local 0; ",
     35.08670895096921},
    {{"_S(0,3)", "P(sum)"}, {"R", "R"}, true, "1 R all_reduce 1024; 0 R all_gather 2048; ", 0},
    {{"P(sum)", "R"}, {"R", "_S(1,2)"}, false, "1 _S(1,2) local 0; 0 R all_reduce 512; ", 0},
    {{"P(sum)", "P(max)"}, {"R", "R"}, true, NULL, 0},
    {{"S(0)", "R"}, {"P(max)", "R"}, true, NULL, 0},
    {{"_S(0,2)", "R"}, {"R", "_NormP(2)"}, false, NULL, 0},
};

static struct spec spec_of(struct scope *scope, const char *const texts[2], bool strided_as_order)
{
    struct placement *placements = NEW(scope, struct placement, 2);
    for (int m = 0; m < 2; m++)
        ck_assert(placement_parse(scope, TEXT(texts[m]), &placements[m]));
    return (struct spec){placements, 0, strided_as_order};
}

static void check_example(struct scope *scope, void *context)
{
    const struct example *example = context;
    struct mesh mesh = {
        .ndim = 2, .shape = {2, 4}, .devices_per_host = 8, .device.type = DEVICE_CUDA};
    struct tensor tensor = {.ndim = 2, .dtype = DTYPE_FLOAT32, .size = (int64_t[]){1024, 512}};
    struct plan plan;
    struct planner planner = new_planner(scope);
    plan_redistribution(&planner, &mesh, &tensor,
                        spec_of(scope, example->from, example->strided_as_order),
                        spec_of(scope, example->to, example->strided_as_order), &plan);

    const char *steps = "";
    for (int i = 0; i < plan.count; i++) {
        const struct plan_step *step = &plan.steps[i];
        char to[PLACEMENT_TEXT_BYTES];
        placement_format(step->to, to);
        const char *name = collective_name(step->collective);
        steps = scope_format(scope, "%s%d %s %s %d; ", steps, step->mesh_dim, to,
                             name ? name : "local", (int)(step->bytes >> 10));
    }
    ck_assert_pstr_eq(steps, example->steps);
    ck_assert(!example->cost || plan.cost == example->cost);
}

START_TEST(plans_are_dtensors)
{
    struct scope scope = {0};
    struct example example = examples[_i];
    if (!scope_try(&scope, check_example, &example)) {
        ck_assert_ptr_null(example.steps);
        ck_assert_int_eq(scope.error.code, ERROR_NO_SHARDING);
    }
    scope_destroy(&scope);
}
END_TEST

void add_plan_tests(TCase *tests)
{
    tcase_add_loop_test(tests, plans_are_dtensors, 0, sizeof examples / sizeof *examples);
}
