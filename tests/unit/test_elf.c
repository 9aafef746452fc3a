#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/io.h"
#include "launch/elf.h"
#include "support.h"

/* A copy of this program that can be damaged. */
static int copy_self(void)
{
    auto_buf struct buf bytes = {0};
    int fd = memfd_create("copy", MFD_CLOEXEC);
    assert_int_equal(file_read(AT_FDCWD, "/proc/self/exe", GB, &bytes), 0);
    assert_int_equal(fd_write_all(fd, bytes.data, bytes.length), 0);
    return fd;
}

TEST(test_a_program_shows_its_loader_libraries_and_symbols)
{
    auto_close int fd = copy_self();
    auto_elf struct elf elf;
    assert_int_equal(elf_read(fd, &elf), 0);
    assert_true(elf_is_native(&elf) && elf.is_program && elf.is_dynamic);
    assert_int_equal(access(elf.loader, X_OK), 0);
    assert_true(elf_needs(fd, &elf, "libc.so.6"));
    assert_false(elf_needs(fd, &elf, "libc.so"));
    assert_true(elf_mentions(fd, &elf, (const char *[]){"_assert_true"}, 1));
    assert_false(elf_mentions(fd, &elf, (const char *[]){"MPI_Init"}, 1));
}

TEST(test_a_program_for_another_machine_is_named_and_not_called_damaged)
{
    auto_close int fd = copy_self();
    auto_elf struct elf elf;
    assert_int_equal(pwrite(fd, &(uint16_t){EM_PPC64}, 2, offsetof(Elf64_Ehdr, e_machine)), 2);
    assert_int_equal(elf_read(fd, &elf), 0);
    assert_false(elf_is_native(&elf));
    assert_string_equal(elf_architecture(&elf).text, "POWER");
}

TEST(test_a_program_cut_short_is_damaged)
{
    auto_close int fd = copy_self();
    for (off_t size = 8192; size >= 0; size -= size > 128 ? 61 : 1) {
        auto_elf struct elf elf = {0};
        assert_int_equal(ftruncate(fd, size), 0);
        assert_int_equal(elf_read(fd, &elf), size < SELFMAG ? -ENOEXEC : -EBADMSG);
    }
}

TEST(test_a_corrupted_program_is_read_or_refused_with_a_cause)
{
    auto_close int fd = copy_self();
    char head[1024];
    int refused = 0;
    assert_int_equal(pread(fd, head, sizeof head, 0), sizeof head);
    for (int round = 0; round < 1500; round++) {
        char damaged[sizeof head];
        auto_elf struct elf elf = {0};
        memcpy(damaged, head, sizeof head);
        for (int hits = 0; hits < 12; hits++)
            damaged[SELFMAG + random_below(sizeof head - SELFMAG)] = (char)random_below(256);
        assert_int_equal(pwrite(fd, damaged, sizeof head, 0), sizeof head);
        int error = elf_read(fd, &elf);
        assert_true(error == 0 || (error == -EBADMSG && elf.damage));
        assert_false(elf_needs(fd, &elf, "libmpi.so.40"));
        struct elf_versions versions = {0};
        elf_needed_versions(fd, &elf, &versions);
        elf_defined_versions(fd, &elf, &versions);
        free(versions.at);
        free(elf_string(fd, &elf, elf.runpath));
        refused += error != 0;
    }
    assert_in_range(refused, 1, 1499);
}
