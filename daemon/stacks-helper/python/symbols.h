/* Looks up exported symbols in a loaded program or library, as the dynamic linker does. Memory is
 * read in place of the file, which may be in a container, deleted, or on a hung file system. */
#pragma once

#include "stacks-helper/python/memory.h"

/* The address of a symbol that the image with its ELF header at `header` defines, or 0. */
uint64_t symbol_find(struct memory *memory, uint64_t header, const char *name);
