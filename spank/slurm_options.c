#include "slurm_options.h"

#include <dlfcn.h>

#include "base/text.h"

static struct {
    void *options;
    char *(*get)(void *options, const char *name);
    bool (*is_set)(void *options, const char *name);
    void (*release)(char **text);
} slurm;

bool slurm_options_available(void)
{
    if (!slurm.options) {
        slurm.options = dlsym(RTLD_DEFAULT, "opt");
        slurm.get = dlsym(RTLD_DEFAULT, "slurm_option_get");
        slurm.is_set = dlsym(RTLD_DEFAULT, "slurm_option_isset");
        slurm.release = dlsym(RTLD_DEFAULT, "slurm_xfree");
    }
    return slurm.options && slurm.get && slurm.is_set && slurm.release;
}

char *slurm_options_get(const char *name)
{
    char *value = slurm_options_available() ? slurm.get(slurm.options, name) : NULL;
    if (!value)
        return NULL;
    char *copy = text_copy(value);
    slurm.release(&value);
    return copy;
}

bool slurm_options_given(const char *name)
{
    return slurm_options_available() && slurm.is_set(slurm.options, name);
}
