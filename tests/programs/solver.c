/* solver [SECONDS]: needs a library of its own, libmesh.so.1, which tests then take away. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mesh.h"

int main(int argc, char **argv)
{
    if (argc > 1)
        sleep((unsigned)strtoul(argv[1], NULL, 10));
    printf("solved %d cells\n", mesh_cells());
    return 0;
}
