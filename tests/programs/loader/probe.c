/* Prints all that the loader tells a program of MPI. The tracker must change none of it. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

int MPI_Init(int *argc, char ***argv) __attribute__((weak));
int MPI_Bcast_c(void) __attribute__((weak));

static void show(void *scope, const char *name)
{
    Dl_info info = {0};
    void *address = dlsym(scope, name);
    const char *error = dlerror();
    if (address && dladdr(address, &info))
        printf("%s: in %s, named %d, exact %d\n", name, info.dli_fname, info.dli_sname != NULL,
               info.dli_saddr == address);
    else
        printf("%s: %s\n", name, error);
}

static void show_all(void *scope)
{
    static const char *const names[] = {"MPI_Init",    "PMPI_Init",     "MPI_Bcast_c",
                                        "PMPI_Send_c", "MPI_Isendrecv", "MPI_Comm_rank"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        show(scope, names[i]);
    printf("aliases %d\n", dlsym(scope, "MPI_Send") == dlsym(scope, "PMPI_Send"));
}

/* Each argument is a library to load, look into, and unload. */
int main(int argc, char **argv)
{
    printf("errno %d, dlerror %d\n", errno, dlerror() != NULL);
    printf("weak %d %d, same %d\n", MPI_Init != NULL, MPI_Bcast_c != NULL,
           dlsym(RTLD_DEFAULT, "MPI_Init") == (void *)MPI_Init);
    show_all(RTLD_DEFAULT);
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_LAZY | RTLD_LOCAL);
        if (!library)
            return 1;
        show_all(library);
        show_all(RTLD_DEFAULT);
        dlclose(library);
    }
    return 0;
}
