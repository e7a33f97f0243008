/* Judges the daemon's answers by the embedded core's. */
#pragma once

#include "client/cli/bench/workload.h"

enum verdict { VERDICT_RIGHT, VERDICT_WRONG, VERDICT_UNCHECKED, VERDICT_COUNT };

/* ERROR_NONE if the error is not one of the protocol's. */
enum error_code code_of_error(struct text body);

enum verdict check_answer(struct workload *workload, uint64_t number,
                          const struct rpc_answer *answer);

/* Prints the request, its answer and the core's to stderr. */
void show_wrong_answer(struct workload *workload, uint64_t number, const struct rpc_answer *answer);
