/* Lays out tables. */
#include "cli/lib/table.h"

#include "base/text.h"

/* A longer cell overflows its column, so that it does not push all the other rows apart. */
#define MAX_WIDTH 40

void table_add(struct table *table, const struct cell *cells, size_t count)
{
    struct names *header = !table->count && count && cells[0].title ? array_push(table) : NULL;
    for (size_t i = 0; header && i < count; i++)
        names_add(header, text_or(cells[i].title, ""));
    struct names *row = array_push(table);
    for (size_t i = 0; i < count; i++)
        names_add(row, text_or(cells[i].text, ""));
}

void table_print(struct table *table, const char *indent, FILE *out)
{
    size_t columns = 0;
    array_each (row, table)
        columns = row->count > columns ? row->count : columns;
    auto_free size_t *widths = xcalloc(columns, sizeof *widths);
    array_each (row, table)
        for (size_t i = 0; i < row->count; i++)
            if (strlen(row->at[i]) > widths[i] && strlen(row->at[i]) <= MAX_WIDTH)
                widths[i] = strlen(row->at[i]);
    array_each (row, table) {
        auto_buf struct buf line = {0};
        for (size_t i = 0; i < row->count; i++)
            buf_printf(&line, "%-*s  ", (int)widths[i], row->at[i]);
        while (line.length && line.data[line.length - 1] == ' ')
            line.length--;
        fprintf(out, "%s%.*s\n", indent, (int)line.length, buf_text(&line));
        names_free(row);
    }
    free(table->at);
    *table = (struct table){0};
}
