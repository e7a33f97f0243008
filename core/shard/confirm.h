/* For symbolic sizes: whether the choice at the hints is true for all that the guards allow. Each
 * function fails with ERROR_UNSUPPORTED if it is not. */
#pragma once

#include "core/base/budget.h"
#include "core/rule/rule.h"

/* Returns that choice by slot, if it is among the true offers for the codes too. */
struct spec *confirmed_choice(struct rule *r, struct budget *budget);

/* Adds the guards that codes cannot show the need of. */
void guard_choice(struct rule *r, const struct spec *specs);
