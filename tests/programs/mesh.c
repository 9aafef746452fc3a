#include "mesh.h"

int mesh_cells(void)
{
    return 4096;
}
