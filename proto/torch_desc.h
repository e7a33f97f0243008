/* What a tensor from PyTorch's MetaTensorDesc.as_json() has beyond the protocol's own form. */
#pragma once

#include "proto/field.h"

/* Fails, naming the kind, if the map marks a tensor that a descriptor does not fully describe. */
void refuse_wrapped_kinds(const struct decoder *decoder, const struct field *map,
                          const struct tensor *tensor);

/* Whether it is a field of MetaTensorDesc that a tensor of the protocol lacks. */
bool is_torch_desc_field(struct text name);
