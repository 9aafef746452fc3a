/* Loads modules as Python does, and calls the function `run` of each. With "unload:" before its
 * name, a module is loaded and unloaded again. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        int unload = strncmp(argv[i], "unload:", 7) == 0;
        void *module = dlopen(argv[i] + (unload ? 7 : 0), RTLD_LAZY | RTLD_LOCAL);
        if (!module) {
            puts(dlerror());
            return 1;
        }
        if (unload)
            dlclose(module);
        else
            ((void (*)(void))dlsym(module, "run"))();
    }
    return 0;
}
