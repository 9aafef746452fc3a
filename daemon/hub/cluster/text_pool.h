/* Keeps one copy of a text that many nodes have, such as their CPU's flags. */
#pragma once

/* Releases the pool's text in `slot`, and puts the pool's copy of `text` there. Either may be NULL.
 */
void text_pool_replace(const char **slot, const char *text);
