/* libmesh.so.1, the library that solver needs. */
#pragma once

int mesh_cells(void);
