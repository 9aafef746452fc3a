/* The kinds of tracker page, and how each names its world. */
#pragma once

#include "node/ranks/rank_table.h"

/* The library that the page at this descriptor records, or NULL if this release does not know it.
 */
const struct tracked_library *page_read_kind(int page);
