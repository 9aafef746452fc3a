/* What a launch check reads. */
#include <fcntl.h>
#include <sanitizer/lsan_interface.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "fuzz.h"
#include "launch/ldcache.h"
#include "launch/probe.h"

#pragma weak __lsan_disable
#pragma weak __lsan_enable

void fuzz_elf(char *input, size_t size)
{
    auto_close int fd = memfd_create("elf", MFD_CLOEXEC);
    auto_elf struct elf elf = {0};
    struct elf_versions versions = {0};
    require(fd_write_all(fd, input, size) == 0);
    if (elf_read(fd, &elf) < 0)
        return;
    require_clean(elf_architecture(&elf).text);
    require_clean(elf.build_id.text);
    free(elf_string(fd, &elf, elf.soname));
    free(elf_string(fd, &elf, elf.runpath));
    elf_needs(fd, &elf, "libc.so.6");
    elf_mentions(fd, &elf, (const char *[]){"MPI_Init"}, 1);
    elf_needed_versions(fd, &elf, &versions);
    elf_defined_versions(fd, &elf, &versions);
    free(versions.at);
}

/* The table of ld.so.cache, with as many entries as fit behind its header. */
void fuzz_ldcache(char *input, size_t size)
{
    struct ldcache cache = {
        .table = input, .size = size, .count = size < 48 ? 0 : (uint32_t)(size - 48) / 48};
    const char *path = ldcache_find(&cache, "libc.so.6");
    require(!path || path + strlen(path) < input + size);
}

/* The programs that a command may name are all copies of one. */
static void install_tools(void)
{
    static const char *const tools[] = {"env",  "nice",           "timeout", "numactl",
                                        "bash", "mpiexec.hydra",  "mpirun",  "orted",
                                        "srun", "hydra_pmi_proxy"};
    static struct buf program;
    require(program.length || file_read(AT_FDCWD, "/bin/true", GB, &program) == 0);
    require(fuzz_write("app", program.data, program.length));
    for (size_t i = 0; i < COUNT(tools); i++)
        require(link("app", tools[i]) == 0);
}

static void check(const struct launch_request *request)
{
    char touching[PATH_MAX];
    struct probe probe = {.request = request,
                          .env = request->env,
                          .deadline = clock_steady() + LAUNCH_DEADLINE,
                          .touching = touching,
                          .home = -1};
    step_put_memlock(request->env, &probe.fields);
    step_check(&probe);
    require_clean_findings(&probe.findings);
    probe_reset(&probe, request->env);
    close_pointer(&probe.home);
    findings_free(&probe.findings);
    buf_free(&probe.fields);
}

/* Three parts, with a form feed between them: a command, one word a line, after its environment;
 * the file ./job; and what the loader says. Only "./" keeps its slash, so paths stay in the
 * scratch folder. */
void fuzz_launch(char *input, size_t size)
{
    auto_names struct names env = {0}, argv = {0};
    for (size_t i = 0; i < size; i++)
        if ((input[i] == '/' && (!i || input[i - 1] != '.')) ||
            (input[i] == '.' && input[i + 1] == '.'))
            input[i] = '_';
    for (char *words = strsep(&input, "\f"), *word; (word = strsep(&words, "\n"));)
        names_add(!argv.count && strchr(word, '=') ? &env : &argv, word);
    names_add(&env, "PATH=.");
    const char *script = text_or(strsep(&input, "\f"), "");
    if (!argv.count || !*argv.at[0])
        return;
    install_tools();
    require(fuzz_write("job", script, strlen(script)));
    fuzz_child_output = input;
    struct launch_request request = {names_vector(&argv), names_vector(&env), .about_to_run = true,
                                     .step = {2, 4, "n1", 7}};
    if (__lsan_disable) /* a probe expects its process to end */
        __lsan_disable();
    check(&request);
    request.after_failure = true;
    check(&request);
    if (__lsan_enable)
        __lsan_enable();
    fuzz_child_output = NULL;
}
