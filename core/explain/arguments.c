#include "core/explain/arguments.h"

static void collect(struct scope *scope, const struct value *value, struct arguments *arguments)
{
    if (value->kind == VALUE_TENSOR) {
        arguments->tensors =
            scope_grow(scope, arguments->tensors, arguments->count, sizeof(struct tensor *));
        arguments->tensors[arguments->count++] = value->tensor;
    }
    for (int i = 0; value->kind == VALUE_LIST && i < value->list.count; i++)
        collect(scope, &value->list.at[i], arguments);
}

const struct value *given_argument(const struct arguments *arguments, int position)
{
    const struct request *request = arguments->request;
    if (position < request->args.count)
        return &request->args.at[position];
    for (int k = 0; k < request->keyword_count; k++)
        if (text_is(request->keywords[k].name, arguments->op->schema->parameters[position].name))
            return &request->keywords[k].value;
    return NULL;
}

void list_arguments(struct scope *scope, const struct catalog *catalog,
                    const struct request *request, struct arguments *arguments)
{
    const struct op *op = catalog_find(catalog, request->setting.torch.release, request->op);
    *arguments = (struct arguments){request, .op = op};
    if (!arguments->op) {
        collect(scope, &(struct value){.kind = VALUE_LIST, .list = request->args}, arguments);
        for (int k = 0; k < request->keyword_count; k++)
            collect(scope, &request->keywords[k].value, arguments);
        arguments->first_out = arguments->count;
        return;
    }
    const struct schema *schema = arguments->op->schema;
    for (int i = 0; i < schema->parameter_count; i++) {
        const struct value *value = given_argument(arguments, i);
        if (value)
            collect(scope, value, arguments);
        if (!(schema->parameters[i].flags & PARAMETER_OUT))
            arguments->first_out = arguments->count;
    }
}
