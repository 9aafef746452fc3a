/* With binfmt_misc the kernel also runs foreign programs, through an emulator, and files of other
 * kinds. Those are no fault. */
#include <fcntl.h>

#include "base/io.h"
#include "launch/probe.h"

static const char *value_of(const char *rule, const char *line_start)
{
    const char *at = strstr(rule, line_start);
    return at ? at + strlen(line_start) : NULL;
}

static unsigned hex_byte(const char *hex)
{
    char pair[3] = {hex[0], hex[1], '\0'};
    return (unsigned)strtoul(pair, NULL, 16);
}

static bool rule_matches(const char *rule, const char *path, const unsigned char *head,
                         size_t length)
{
    const char *extension = value_of(rule, "\nextension "), *dot = strrchr(path, '.');
    const char *offset = value_of(rule, "\noffset "), *magic = value_of(rule, "\nmagic ");
    const char *mask = value_of(rule, "\nmask ");
    if (!text_after(rule, "enabled"))
        return false;
    if (extension)
        return dot && text_after(text_after(extension, dot), "\n");
    if (!offset || !magic)
        return false;
    size_t start = strtoul(offset, NULL, 10), count = strcspn(magic, "\n") / 2;
    if (start + count > length || (mask && strcspn(mask, "\n") / 2 < count))
        return false;
    for (size_t i = 0; i < count; i++)
        if ((head[start + i] ^ hex_byte(magic + 2 * i)) & (mask ? hex_byte(mask + 2 * i) : 0xff))
            return false;
    return true;
}

bool binfmt_accepts(const char *path, const unsigned char *head, size_t length)
{
    auto_closedir DIR *rules = dir_open(AT_FDCWD, "/proc/sys/fs/binfmt_misc");
    auto_buf struct buf rule = {0};
    for (struct dirent *entry; rules && (entry = dir_next(rules));)
        if (file_read(dirfd(rules), entry->d_name, 8 * KB, &rule) == 0 &&
            rule_matches(buf_text(&rule), path, head, length))
            return true;
    return false;
}
