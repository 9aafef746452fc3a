/* Finds installed files from the plugin's own path. */
#include <dlfcn.h>

#include "base/install.h"
#include "plugin.h"

char *plugin_file_path(const char *dir, const char *name)
{
    static const char marker = 0;
    Dl_info plugin;
    return dladdr(&marker, &plugin) ? install_path(plugin.dli_fname, PLUGIN_DIR, dir, name) : NULL;
}
