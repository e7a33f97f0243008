/* Prints cells in aligned columns. */
#pragma once

#include <jansson.h>

/* Start with only `alignment` set. */
struct table {
    const char *alignment; /* 'l' or 'r' for each column; the last stands for all further ones */
    json_t *rows;
};

void table_row(struct table *table);

/* Adds a cell to the last row. What would steer a terminal is written as \xNN. */
void table_cell(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same for a JSON string, which it takes. NULL is an empty cell. */
void table_take(struct table *table, json_t *string);

/* Adds a row of the cells that tabs divide. */
void table_head(struct table *table, const char *cells);

/* Leaves the table empty. */
void table_print(struct table *table);
