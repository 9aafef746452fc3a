/* Reports a PyTorch process to the daemon, and the uncaught exception that ends it. */
#pragma once

#include "../core/objects.h"

/* Whether the object is PyTorch's extension module. */
bool exceptions_is_pytorch(const struct object *object);

/* Starts watching for an uncaught exception. Call it when that module has been loaded. */
void exceptions_watch(void);
