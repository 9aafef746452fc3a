/* Reading a long table in slices, so that the event loop is never held for long. */
#pragma once

#include "base/base.h"

/* A slice takes a few milliseconds. */
#define SLICE_ROWS 2000

/* The last row that was read of a table that is read in order of time. */
struct row_cursor {
    int64_t time, row;
};
