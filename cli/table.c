/* Text for a terminal. */
#include "cli.h"

const char *json_safe_text(json_object *object, const char *name)
{
    static char texts[8][2048];
    static size_t next;
    char *text = texts[next++ % COUNT(texts)];
    text_clean(text, sizeof texts[0], json_text(object, name));
    return text;
}

void table_add(struct table *table, const char *const *cells)
{
    for (size_t i = 0; i < table->columns; i++)
        names_add(&table->cells, text_or(cells[i], ""));
}

void table_print(struct table *table, const char *indent)
{
    /* One long cell does not push all the other rows apart. */
    const size_t widest = 40;
    auto_free size_t *widths = calloc(table->columns, sizeof *widths);
    auto_buf struct buf line = {0};
    for (size_t i = 0; widths && i < table->cells.count; i++) {
        size_t length = strlen(table->cells.at[i]), *width = &widths[i % table->columns];
        *width = length > *width && length <= widest ? length : *width;
    }
    for (size_t i = 0; widths && i < table->cells.count; i++) {
        buf_printf(&line, "%-*s  ", (int)widths[i % table->columns], table->cells.at[i]);
        if ((i + 1) % table->columns)
            continue;
        while (line.length && line.data[line.length - 1] == ' ')
            line.length--;
        printf("%s%.*s\n", indent, (int)line.length, buf_text(&line));
        buf_clear(&line);
    }
    names_free(&table->cells);
}
