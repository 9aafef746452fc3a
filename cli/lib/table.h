/* Text in columns that are as wide as their widest cell. */
#pragma once

#include <stdio.h>

#include "base/hostlist.h"

/* A cell, with the title of its column, so that a column is one line of its caller. */
struct cell {
    const char *title; /* NULL in a table with no header */
    const char *text;  /* NULL is empty */
};

/* Rows of texts, which may differ in length. Start it as {0}. */
struct table {
    struct names *at;
    size_t count;
};

/* Appends a row; before the first, also a header with the cells' titles. */
void table_add(struct table *table, const struct cell *cells, size_t count);

/* Writes the table, each line after `indent`, and frees it. */
void table_print(struct table *table, const char *indent, FILE *out);
