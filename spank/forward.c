/* On the submit side: passes on what the nodes cannot see for themselves. */
#include "plugin.h"

void forward_launch(spank_t spank)
{
    (void)spank;
}

bool forward_check_own_node(spank_t spank, struct buf *fields)
{
    (void)spank, (void)fields;
    return false;
}
