/* Which of a job's files are mapped, and what happens when a mapped one loses its contents. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "node/ranks/sampled_page.h"
#include "support.h"

#define SEALED (F_SEAL_SHRINK | F_SEAL_GROW)
#define BYTES SAMPLED_BYTES(PAGE_MPI)
#define USUAL_ACTION 77
#define TOO_LARGE (sizeof(struct nccl_page) + 8 * MB)

/* The page of a rank that is inside MPI. */
static int make_file(off_t size)
{
    struct page_head head = {.phase = PHASE_RUN, .calls = {{.state = INSIDE}}};
    int fd = memfd_create("page", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    assert_int_equal(write(fd, &head, sizeof head), sizeof head);
    assert_int_equal(ftruncate(fd, size), 0);
    return fd;
}

static bool is_mapped(int fd, int seals)
{
    assert_int_equal(fcntl(fd, F_ADD_SEALS, seals), 0);
    const struct page_head *page = sampled_page_map(fd, PAGE_MPI);
    if (page)
        munmap((void *)page, BYTES);
    close(fd);
    return page != NULL;
}

TEST(only_a_small_file_of_a_sealed_size_is_mapped)
{
    assert_true(is_mapped(make_file(sizeof(struct page)), SEALED));
    assert_false(is_mapped(make_file(sizeof(struct page)), F_SEAL_SHRINK));
    assert_false(is_mapped(make_file(sizeof(struct page)), F_SEAL_GROW));
    assert_false(is_mapped(make_file(BYTES - 1), SEALED));
    assert_false(is_mapped(make_file(TOO_LARGE), SEALED));
    int padded = make_file(sizeof(struct page));
    assert_int_equal(fallocate(padded, FALLOC_FL_KEEP_SIZE, 0, TOO_LARGE), 0);
    assert_false(is_mapped(padded, SEALED));
}

TEST(a_page_with_a_hole_is_no_longer_counted)
{
    auto_close int fd = make_file(sizeof(struct page));
    assert_int_equal(fcntl(fd, F_ADD_SEALS, SEALED), 0);
    struct rank_counts rank = {.page = sampled_page_map(fd, PAGE_MPI)};
    struct wait_counts counts = {.ranks = {&rank, 1}};
    sampled_pages_read(&counts, DAY, 0);
    assert_int_equal(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, MB), 0);
    sampled_pages_read(&counts, DAY + 80, 0);
    assert_int_equal(rank.waiting, 1);
    munmap((void *)rank.page, BYTES);
}

static void exit_as_usual(int number)
{
    (void)number;
    _exit(USUAL_ACTION);
}

/* The exit status of a child that reads a page which faults. Truncation stands in for a hole that
 * cannot be filled. */
static int read_lost_page(bool sampling)
{
    auto_close int fd = make_file(sizeof(struct page));
    int status = 0;
    pid_t child = fork();
    if (!child) {
        struct rank_counts rank = {.page = mmap(NULL, BYTES, PROT_READ, MAP_SHARED, fd, 0)};
        struct wait_counts counts = {.ranks = {&rank, 1}};
        signal(SIGBUS, exit_as_usual);
        sampled_pages_open();
        sampled_pages_read(&counts, DAY, 0);
        if (ftruncate(fd, 0) < 0)
            _exit(1);
        (sampling ? sampled_pages_read : wait_counts_sample)(&counts, DAY + 80, 0);
        _exit(counts.samples == 2 && rank.waiting == 1 ? 0 : 1);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

TEST(a_bus_error_is_survived_only_while_a_page_is_sampled)
{
    assert_int_equal(read_lost_page(true), 0);
    assert_int_equal(read_lost_page(false), USUAL_ACTION);
}
