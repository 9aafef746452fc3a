/* Hash maps: uthash, under the policy in alloc.h. Not for code that the plugin links. */
#pragma once

#include "base/alloc.h"

#define uthash_malloc(size) xcalloc(1, size)

#include <uthash.h>
