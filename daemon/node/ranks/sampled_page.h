/* Maps and reads a rank's page in such a way that the job cannot crash or stall the daemon. */
#pragma once

#include "node/ranks/wait_counts.h"

/* Installs the SIGBUS handler that sampled_pages_read needs. Call it once. */
void sampled_pages_open(void);

/* Maps SAMPLED_BYTES of a memfd. NULL unless it is small, its size is sealed, and it shows waits.
 */
const struct page_head *sampled_page_map(int fd, enum page_kind kind);

/* Calls wait_counts_sample. What the kernel cannot supply of a page reads as zeros from then on. */
void sampled_pages_read(struct wait_counts *counts, int64_t now, int64_t delay_us);
