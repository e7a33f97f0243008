#include "client/cli/table.h"

#include "client/cli/command.h"
#include "proto/text/printable.h"

#include <stdio.h>
#include <sys/param.h>

enum { GAP = 2 };

void table_row(struct table *table)
{
    table->rows = table->rows ?: json_array();
    json_array_append_new(table->rows, json_array());
}

static void add_cell(struct table *table, struct text text)
{
    char *safe = allocate_zeroed(PRINTABLE_BYTES(text.length), 1);
    json_t *row = json_array_get(table->rows, json_array_size(table->rows) - 1);
    json_array_append_new(row, json_string(printable(safe, text)));
    free(safe);
}

void table_cell(struct table *table, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char *cell;
    if (vasprintf(&cell, format, values) < 0)
        out_of_memory();
    va_end(values);
    add_cell(table, TEXT(cell));
    free(cell);
}

void table_take(struct table *table, json_t *string)
{
    add_cell(table, (struct text){json_string_value(string) ?: "", json_string_length(string)});
    json_decref(string);
}

void table_head(struct table *table, const char *cells)
{
    table_row(table);
    for (const char *end; *cells; cells = end + !!*end) {
        end = strchrnul(cells, '\t');
        add_cell(table, (struct text){cells, (size_t)(end - cells)});
    }
}

static int characters_in(const json_t *cell)
{
    int count = 0;
    for (const char *at = json_string_value(cell); *at; at++)
        count += (*at & 0xc0) != 0x80;
    return count;
}

static void print_row(const json_t *row, const char *alignment, const int *widths)
{
    int spaces = GAP; /* held back, so that no line ends in one */
    for (size_t c = 0; c < json_array_size(row); c++, alignment += !!alignment[1]) {
        const json_t *cell = json_array_get(row, c);
        int spare = widths[c] - characters_in(cell);
        spaces += *alignment == 'r' ? spare : 0;
        if (json_string_length(cell)) {
            printf("%*s%s", spaces, "", json_string_value(cell));
            spaces = 0;
        }
        spaces += (*alignment == 'r' ? 0 : spare) + (widths[c] ? GAP : 0);
    }
    putchar('\n');
}

void table_print(struct table *table)
{
    size_t r, c, columns = 0;
    json_t *row, *cell;
    json_array_foreach (table->rows, r, row)
        columns = MAX(columns, json_array_size(row));
    int *widths = allocate_zeroed(columns, sizeof *widths);
    json_array_foreach (table->rows, r, row)
        json_array_foreach (row, c, cell)
            widths[c] = MAX(widths[c], characters_in(cell));
    json_array_foreach (table->rows, r, row)
        print_row(row, table->alignment, widths);
    free(widths);
    json_decref(table->rows);
    table->rows = NULL;
}
