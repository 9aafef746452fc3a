/* A program that needs a library of its own, libmesh.so.1, which tests then take away. */
#include <stdio.h>

#include "mesh.h"

int main(void)
{
    printf("solved %d cells\n", mesh_cells());
    return 0;
}
