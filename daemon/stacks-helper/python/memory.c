#include "stacks-helper/python/memory.h"

/* The budget. A stack of 100 frames takes a thousandth of it. */
#define MAX_SPENT 4000000
#define COST_OF_MISS 16

static const uint8_t *find_block(struct memory *memory, uint64_t address)
{
    size_t slot = address / PYTHON_BLOCK % CACHED_BLOCKS;
    if (!address || ++memory->spent > MAX_SPENT)
        return NULL;
    if (memory->cached[slot] != address) {
        memory->spent += COST_OF_MISS;
        memory->cached[slot] = 0;
        if (!memory->process->read_block(memory->process->context, address, memory->blocks[slot]))
            return NULL;
        memory->cached[slot] = address;
    }
    return memory->blocks[slot];
}

bool memory_read(struct memory *memory, uint64_t address, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t offset = (address + done) % PYTHON_BLOCK;
        size_t part = (size_t)min64((int64_t)(size - done), (int64_t)(PYTHON_BLOCK - offset));
        const uint8_t *block = find_block(memory, address + done - offset);
        if (!block) {
            memset(out, 0, size);
            memory->failed = true;
            return false;
        }
        memcpy((uint8_t *)out + done, block + offset, part);
        done += part;
    }
    return true;
}

uint64_t memory_number(struct memory *memory, uint64_t address, size_t size)
{
    uint64_t number = 0; /* both supported architectures are little-endian */
    memory_read(memory, address, &number, size);
    return number;
}

uint64_t memory_word(struct memory *memory, uint64_t address)
{
    return memory_number(memory, address, sizeof(uint64_t));
}

void memory_refresh(struct memory *memory)
{
    memset(memory->cached, 0, sizeof memory->cached);
    memory->failed = false;
}
