#include "core/symbolic/symbolic.h"

#include "core/symbolic/generalize.h"
#include "core/symbolic/instance.h"

#include <inttypes.h>
#include <math.h>

enum { UNBACKED_HINT = 8192 }; /* as DTensor assumes for its costs */
enum { LARGEST_DIVISOR = 256, MOST_TRIALS = 48 };

/* What a guard says of one symbol. All zeros is nothing. */
struct assumption {
    int64_t multiple;
    struct text equal_to; /* an expression over symbols that are equal to nothing */
};

struct symbolic_question {
    struct scope *scope;
    const struct request *request;
    plain_answerer answer;
    const void *context;
    struct instance plain;
    struct reply at_hints, reply;
    struct assumption assumptions[MAX_VARIABLES];
    int trials;
};

static int64_t hint_or_guess(const struct symbol *symbol)
{
    if (symbol->has_hint)
        return symbol->hint;
    return symbol->max >= 0              ? symbol->max
           : symbol->min > UNBACKED_HINT ? symbol->min
                                         : UNBACKED_HINT;
}

static const char *symbol_name(struct scope *scope, const struct symbol *symbol)
{
    return scope_format(scope, "%.*s", (int)symbol->name.length, symbol->name.at);
}

static void bind_symbols(const struct symbolic_question *q, struct bindings *bindings)
{
    const struct symbol *symbols = q->request->symbols;
    for (int i = 0; i < q->request->symbol_count; i++) {
        struct interval range = {symbols[i].min, symbols[i].max < 0 ? INFINITY : symbols[i].max};
        bool is_free = !q->assumptions[i].equal_to.at;
        int64_t multiple = q->assumptions[i].multiple;
        bindings->values[i] = add_symbol(bindings->env, symbol_name(q->scope, &symbols[i]),
                                         hint_or_guess(&symbols[i]), range,
                                         multiple && is_free ? multiple : 1, !symbols[i].has_hint);
    }
    for (int i = 0; i < q->request->symbol_count; i++) {
        if (!q->assumptions[i].equal_to.at)
            continue;
        bindings->values[i] = read_expression(bindings, q->assumptions[i].equal_to);
        add_guard(bindings->env,
                  scope_format(q->scope, "%s == %s", symbol_name(q->scope, &symbols[i]),
                               polynomial_text(bindings->env, &bindings->values[i])));
    }
}

static void answer_for_codes(struct scope *scope, void *context)
{
    struct symbolic_question *q = context;
    struct shape_env env = {.scope = scope};
    struct bindings bindings = {.env = &env, .request = q->request};
    struct size_codes codes = {.env = &env, .at_hints = &q->at_hints};
    struct reply coded[PRIME_SETS], reply;
    bind_symbols(q, &bindings);
    for (codes.prime_set = 0; codes.prime_set < PRIME_SETS; codes.prime_set++) {
        struct instance instance;
        instantiate(&bindings, &codes, &instance);
        instance.request.setting.codes = &codes;
        instance.request.setting.explain = false;
        q->answer(scope, q->context, &instance.request, &coded[codes.prime_set]);
    }
    generalize(&codes, &q->request->setting, coded, &reply);
    finish_guards(&env);
    reply.guard_count = env.guard_count;
    reply.guards = env.guards;
    q->reply = reply;
}

static bool suffice(struct symbolic_question *q)
{
    if (q->trials++ >= MOST_TRIALS)
        return false;
    if (scope_try(q->scope, answer_for_codes, q))
        return true;
    if (scope_is_over_quota(q->scope))
        scope_refail(q->scope, "%s", "");
    return false;
}

static bool weaken_to(struct symbolic_question *q, int symbol, struct assumption weaker)
{
    struct assumption before = q->assumptions[symbol];
    q->assumptions[symbol] = weaker;
    if (suffice(q))
        return true;
    q->assumptions[symbol] = before;
    return false;
}

static void weaken(struct symbolic_question *q)
{
    struct assumption *assumed = q->assumptions;
    for (int i = 0; i < q->request->symbol_count; i++)
        if (assumed[i].equal_to.at)
            weaken_to(q, i, (struct assumption){.multiple = assumed[i].multiple});
    for (int i = 0; i < q->request->symbol_count; i++) {
        if (assumed[i].equal_to.at || assumed[i].multiple <= 1 ||
            weaken_to(q, i, (struct assumption){0}))
            continue;
        for (int64_t prime = 2, rest = assumed[i].multiple; rest > 1; prime++)
            for (bool goes = true; rest % prime == 0; rest /= prime)
                goes =
                    goes && weaken_to(q, i, (struct assumption){assumed[i].multiple / prime, {0}});
    }
}

/* The part of the number that has no large prime. */
static int64_t smooth_part(int64_t number)
{
    int64_t rest = number;
    for (int64_t divisor = 2; divisor <= LARGEST_DIVISOR && rest > 1; divisor++)
        while (rest % divisor == 0)
            rest /= divisor;
    return number / rest;
}

static void assume_multiples(struct symbolic_question *q, int64_t dividing)
{
    for (int i = 0; i < q->request->symbol_count; i++) {
        const struct symbol *symbol = &q->request->symbols[i];
        if (symbol->has_hint && symbol->hint > 0)
            q->assumptions[i].multiple =
                smooth_part(greatest_common_divisor(symbol->hint, dividing));
    }
}

/* Bit i stands for symbol i. */
static unsigned symbols_in(const struct request *request, struct text expression)
{
    unsigned found = 0;
    while (expression.length) {
        struct text token = take_token(&expression);
        for (int i = 0; i < request->symbol_count; i++)
            found |= texts_equal(request->symbols[i].name, token) ? 1U << i : 0;
    }
    return found;
}

/* Takes each symbol for the first other size that equals it at the hints. */
static void assume_equalities(struct symbolic_question *q, bool to_numbers)
{
    unsigned replaced = 0, kept = 0;
    for (int i = 0; i < q->request->symbol_count; i++)
        replaced |= q->request->symbols[i].has_hint ? 0 : 1U << i;
    for (int i = q->request->symbol_count - 1; i >= 0; i--) {
        for (int s = 0; s < q->plain.size_count && !((replaced | kept) >> i & 1); s++) {
            struct given_size size = q->plain.sizes[s];
            unsigned used = symbols_in(q->request, size.expression);
            if (size.code != q->request->symbols[i].hint || used & (replaced | 1U << i) ||
                !(used || to_numbers))
                continue;
            const char *number = scope_format(q->scope, "%" PRId64, size.code);
            q->assumptions[i].equal_to = used ? size.expression : TEXT(number);
            replaced |= 1U << i;
            kept |= used;
        }
    }
}

static bool find_guards(struct symbolic_question *q)
{
    if (suffice(q))
        return true;
    const struct setting *setting = &q->request->setting;
    int64_t devices = 1;
    for (int m = 0; setting->mesh_count && m < setting->meshes[0].ndim; m++)
        devices *= setting->meshes[0].shape[m];

    /* Large multiples make large codes, so the mesh's own come first. All numbers divide 0. */
    assume_equalities(q, q->scope->error.code == ERROR_OP);
    assume_multiples(q, devices);
    if (!suffice(q)) {
        assume_multiples(q, 0);
        if (!suffice(q))
            return false;
    }
    weaken(q);
    return true;
}

static void answer_at_hints(struct scope *scope, void *context)
{
    struct symbolic_question *q = context;
    struct shape_env env = {.scope = scope};
    struct bindings bindings = {.env = &env, .request = q->request};
    for (int i = 0; i < q->request->symbol_count; i++)
        bindings.values[i] = constant_polynomial(hint_or_guess(&q->request->symbols[i]));
    instantiate(&bindings, &(struct size_codes){.env = &env}, &q->plain);
    q->answer(scope, q->context, &q->plain.request, &q->at_hints);
}

static bool all_backed(const struct request *request)
{
    for (int i = 0; i < request->symbol_count; i++)
        if (!request->symbols[i].has_hint)
            return false;
    return true;
}

/* A call that is declined goes to DTensor, so one of its faults is worth a compile for each size.
 */
static void specialize(struct symbolic_question *q)
{
    q->reply = q->at_hints;
    q->reply.guard_count = q->request->symbol_count;
    q->reply.guards = NEW(q->scope, const char *, q->reply.guard_count);
    for (int i = 0; i < q->reply.guard_count; i++) {
        const struct symbol *symbol = &q->request->symbols[i];
        q->reply.guards[i] =
            scope_format(q->scope, "%s == %" PRId64, symbol_name(q->scope, symbol), symbol->hint);
    }
}

void answer_symbolic(struct scope *scope, const struct request *request, plain_answerer answer,
                     const void *context, struct reply *reply)
{
    if (request->symbol_count > MAX_VARIABLES)
        scope_fail(scope, ERROR_UNSUPPORTED, "no rule covers over %d symbols", MAX_VARIABLES);
    struct symbolic_question q = {scope, request, answer, .context = context};
    if (!scope_try(scope, answer_at_hints, &q)) {
        enum error_code code = scope->error.code;
        if (!all_backed(request) && (code == ERROR_OP || code == ERROR_NO_SHARDING))
            scope_fail(scope, ERROR_UNSUPPORTED, "it may depend on a symbol that has no hint");
        scope_refail(scope, "%s", "");
    }

    /* What is gathered has a limit, which other sizes may be over. */
    enum departure departure = q.at_hints.correction.departure;
    bool may_generalize = q.at_hints.holds_for_symbols && departure != RUNS_REPLICATED;
    if (!may_generalize || !find_guards(&q)) {
        if (departure != DTENSOR_ERRS || !all_backed(request))
            scope_fail(scope, ERROR_UNSUPPORTED, "no rule covers %s",
                       may_generalize ? "these symbolic sizes" : "this call with symbolic sizes");
        specialize(&q);
    }
    *reply = q.reply;
    reply->has_guards = true;
}
