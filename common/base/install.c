#include "base/install.h"

#include "base/io.h"
#include "base/text.h"

char *install_path(const char *own_file, const char *own_dir, const char *dir, const char *name)
{
    if (dir[0] == '/')
        return text_format("%s/%s", dir, name);
    auto_free char *own = file_real_path(own_file);
    if (!own && errno == ENOMEM)
        return NULL;
    if (own) {
        *strrchr(own, '/') = '\0';
        size_t length = strlen(own), tail = strlen(own_dir);
        if (length > tail && text_equal(own + length - tail, own_dir))
            return text_format("%.*s%s/%s", (int)(length - tail), own, dir, name);
    }
    return text_format("%s/%s/%s", PREFIX, dir, name);
}
