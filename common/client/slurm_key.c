/* Finds and chooses the key as Slurm's daemons do. */
#include "client/slurm_key.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "client/base64.h"
#include "proto/json.h"

#define MAX_KEY_FILE_BYTES MB

static void erase(struct buf *buf)
{
    if (buf->data)
        explicit_bzero(buf->data, buf->length);
    buf_free(buf);
}

void slurm_key_free(struct slurm_key *key)
{
    erase(&key->bytes);
    text_replace(&key->id, NULL);
}

static int read_private_file(const char *path, struct buf *content, struct buf *why)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return -ENOENT;
    if (file.st_mode & S_IRWXO) {
        buf_printf(why, "%s is open to all users", path);
        return -EPERM;
    }
    int error = file_read(AT_FDCWD, path, MAX_KEY_FILE_BYTES, content);
    if (!error && content->length)
        return 0;
    buf_printf(why, "%s is %s uid %u", path, error ? "not readable by" : "empty for", geteuid());
    return -EPERM;
}

static json_object *choose_entry(json_object *entries, const char *id)
{
    json_each (entry, entries) {
        if (id ? text_equal(json_text(entry, "kid"), id)
               : strcasecmp(text_or(json_text(entry, "use"), ""), "default") == 0)
            return entry;
    }
    return !id && json_length(entries) ? json_object_array_get_idx(entries, 0) : NULL;
}

static int load_key_set(struct slurm_key *key, const char *path, const char *id, int64_t now,
                        struct buf *why)
{
    CLEANUP(erase) struct buf content = {0};
    int error = read_private_file(path, &content, why);
    if (error)
        return error;
    auto_json json_object *set = json_parse(content.data, content.length);
    json_object *entry = choose_entry(json_list(set, "keys"), id);
    const char *encoded = text_or(json_text(entry, "k"), "");
    /* Slurm also takes this number in quotes. */
    int64_t expires = json_object_get_int64(json_object_object_get(entry, "exp"));
    if (!base64_decode(&key->bytes, encoded, strlen(encoded)) || !key->bytes.length) {
        buf_printf(why, "the key is not in %s", path);
        return -EACCES;
    }
    if (expires && expires < now / SECOND) {
        buf_printf(why, "the key has expired in %s", path);
        return -EACCES;
    }
    text_replace(&key->id, json_text(entry, "kid"));
    return 0;
}

/* `folder` is the first `length` bytes of a path. */
static char *key_path(const char *variable, const char *folder, size_t length, const char *name)
{
    const char *chosen = getenv(variable);
    return xalloc(chosen ? text_copy(chosen) : text_format("%.*s%s", (int)length, folder, name));
}

int slurm_key_load(struct slurm_key *key, const char *id, int64_t now, struct buf *why)
{
    /* On a configless node, SLURM_CONF is in a cache that has no key. */
    const char *configs[] = {text_or(getenv("SLURM_CONF"), NULL), SLURM_CONF_DIR "/slurm.conf"};
    for (size_t i = configs[0] ? 0 : 1; i < COUNT(configs); i++) {
        size_t length = (size_t)(text_basename(configs[i]) - configs[i]);
        auto_free char *set = key_path("SLURM_SACK_JWKS", configs[i], length, "slurm.jwks");
        auto_free char *single = key_path("SLURM_SACK_KEY", configs[i], length, "slurm.key");
        int error = load_key_set(key, set, id, now, why);
        if (error == -ENOENT)
            error = read_private_file(single, &key->bytes, why);
        if (error != -ENOENT)
            return error;
    }
    buf_puts(why, "there is no slurm.key or slurm.jwks beside slurm.conf");
    return -ENOENT;
}
