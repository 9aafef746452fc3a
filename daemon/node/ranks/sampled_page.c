/* page_finder.c admits only ordinary memfds, so no page is on hugetlbfs or FUSE. A job's
 * userfaultfd applies only to its own mappings. */
#include "node/ranks/sampled_page.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define SIZE_SEALS (F_SEAL_SHRINK | F_SEAL_GROW)
/* A page fault waits while a hole is punched, which takes seconds in a file of many gigabytes. */
#define MAX_FILE_BYTES ((off_t)(NCCL_PAGE_OFFSET + sizeof(struct nccl_page)) + 4 * MB)

static const struct wait_counts *volatile being_read;
static size_t page_size;
static struct sigaction usual_action;

static bool is_being_read(uintptr_t address)
{
    const struct wait_counts *counts = being_read;
    if (!counts)
        return false;
    array_each (rank, &counts->ranks)
        if (rank->page && address - (uintptr_t)rank->page < SAMPLED_BYTES(counts->kind))
            return true;
    return false;
}

/* A job can punch a hole in its page, which a node that is out of memory cannot fill. Zeros take
 * its place. Any other SIGBUS gets the usual action. */
static void on_bus_error(int number, siginfo_t *fault, void *context)
{
    (void)context;
    char *page = (char *)fault->si_addr - (uintptr_t)fault->si_addr % page_size;
    if (fault->si_code > 0 && is_being_read((uintptr_t)fault->si_addr) &&
        mmap(page, page_size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
            MAP_FAILED)
        return;
    sigaction(number, &usual_action, NULL);
    raise(number);
}

void sampled_pages_open(void)
{
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              &usual_action);
}

const struct page_head *sampled_page_map(int fd, enum page_kind kind)
{
    struct stat file;
    uint8_t kernels = 0;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & SIZE_SEALS) != SIZE_SEALS || fstat(fd, &file) < 0 ||
        (size_t)file.st_size < SAMPLED_BYTES(kind) || file.st_size > MAX_FILE_BYTES ||
        file.st_blocks > MAX_FILE_BYTES / S_BLKSIZE)
        return NULL;
    if (kind == PAGE_NCCL &&
        (pread(fd, &kernels, 1, NCCL_PAGE_OFFSET + offsetof(struct nccl_page, kernels)) != 1 ||
         !kernels))
        return NULL;
    void *page = mmap(NULL, SAMPLED_BYTES(kind), PROT_READ, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return NULL;
    madvise(page, SAMPLED_BYTES(kind), MADV_DONTFORK);
    /* The daemon is charged for the memory that fills a hole. */
    madvise(page, SAMPLED_BYTES(kind), MADV_NOHUGEPAGE);
    return page;
}

void sampled_pages_read(struct wait_counts *counts, int64_t now, int64_t delay_us)
{
    being_read = counts;
    wait_counts_sample(counts, now, delay_us);
    being_read = NULL;
}
