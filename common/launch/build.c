/* Identifies the build of a file, so that the hub can compare the nodes. The linker's build id is
 * used if there is one. Other files are sampled, since reading all of each on every node would cost
 * more than the launch. */
#include <inttypes.h>
#include <sys/stat.h>

#include "launch/probe.h"

#define SAMPLE_BYTES (16 * KB)
#define SAMPLES 8

static uint64_t hash_samples(int fd)
{
    struct stat file;
    char bytes[SAMPLE_BYTES];
    if (fstat(fd, &file) < 0)
        return 0;
    uint64_t hash = text_hash(TEXT_HASH_START, &file.st_size, sizeof file.st_size);
    int64_t stride = max64(SAMPLE_BYTES, (file.st_size - SAMPLE_BYTES) / (SAMPLES - 1));
    for (int64_t at = 0; at < file.st_size && at < SAMPLES * stride; at += stride)
        hash = text_hash(hash, bytes, (size_t)max64(pread(fd, bytes, sizeof bytes, at), 0));
    return hash;
}

static bool has_changed_since(int fd, int64_t time)
{
    struct stat file;
    return fstat(fd, &file) == 0 &&
           file.st_ctim.tv_sec * SECOND + file.st_ctim.tv_nsec / (1000000000 / SECOND) > time;
}

void build_note(struct probe *probe, struct names *builds, const char *name, int fd,
                const struct elf *elf)
{
    if ((probe->request->step.node_count < 2 && !probe->proxy) || builds->count >= MAX_BUILDS)
        return;
    int64_t started = probe->request->started;
    if (started && builds == &probe->library_builds && has_changed_since(fd, started))
        return;
    const char *id = elf ? elf->build_id.text : "";
    uint64_t hash = *id ? text_hash(TEXT_HASH_START, id, strlen(id)) : hash_samples(fd);
    auto_free char *line = text_format("%08" PRIx32 " %.200s", (uint32_t)(hash ^ hash >> 32), name);
    array_each (known, builds)
        if (text_equal(strchr(*known, ' '), strchr(line, ' ')))
            return;
    names_add(builds, line);
}
