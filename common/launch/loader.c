/* Which libraries a program would load. The loader itself
 * is run in its listing mode, which maps the libraries and runs none of their code. ldd itself is
 * of no use: it exits 0 when a library is missing, and it may run the program.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "launch/probe.h"

#define MAX_LISTING_BYTES (4 * MB)

struct listing {
    struct probe *probe;
    const char *name; /* the program, as the user calls it */
    const char *path; /* the same, resolved */
    const char *loader;
    struct names loaded, missing;
};

static bool is_glibc_loader(const char *path)
{
    const char *name = text_basename(path);
    return text_after(name, "ld-linux") || text_after(name, "ld-2.") || text_after(name, "ld.so");
}

static bool is_musl_loader(const char *path)
{
    return text_after(text_basename(path), "ld-musl-");
}

static bool is_system_file(const char *path)
{
    auto_free char *real = file_real_path(path);
    return text_after(real, "/lib") || text_after(real, "/usr/lib");
}

/* Variables that run code or change the listing are left out. So is the library path of a set-id
 * program, which the loader would ignore. */
static bool passes_on(const char *variable, bool set_id)
{
    if (!text_after(variable, "LD_"))
        return text_after(variable, "GLIBC_TUNABLES=");
    return !set_id &&
           (text_after(variable, "LD_LIBRARY_PATH=") || text_after(variable, "LD_PRELOAD="));
}

static bool is_set_id(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && (((file.st_mode & S_ISUID) && file.st_uid != getuid()) ||
                                      ((file.st_mode & S_ISGID) && file.st_gid != getgid()));
}

static int ask_loader(const struct listing *listing, const char *extra, int64_t deadline,
                      struct child *child)
{
    bool set_id = is_set_id(listing->path);
    const char *env[8] = {"LD_TRACE_LOADED_OBJECTS=1"};
    size_t count = 1;
    for (char *const *at = listing->probe->env; at && *at && count < COUNT(env) - 2; at++)
        if (passes_on(*at, set_id))
            env[count++] = *at;
    env[count] = extra;

    const char *for_glibc[] = {listing->loader, listing->path, NULL};
    const char *for_musl[] = {listing->loader, "--list", listing->path, NULL};
    const char **argv = is_musl_loader(listing->loader) ? for_musl : for_glibc;
    *child = (struct child){.deadline = deadline, .limit = MAX_LISTING_BYTES};
    return child_run(child, listing->loader, (char *const *)argv, (char *const *)env);
}

static const char *shown(const struct listing *listing, const char *path)
{
    return text_equal(path, listing->path) ? listing->name : text_basename(path);
}

static bool file_needs(const char *path, const char *library)
{
    auto_elf struct elf elf = {0};
    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd >= 0 && elf_read(fd, &elf) == 0 && elf_needs(fd, &elf, library);
}

static void report_missing(struct listing *listing, const char *library)
{
    const char *needer = NULL;
    if (!file_needs(listing->path, library))
        array_each (path, &listing->loaded)
            if (!needer && file_needs(*path, library))
                needer = text_basename(*path);

    struct finding *finding =
        probe_fail(listing->probe, CODE_LAUNCH_MISSING_LIBRARY, "%s, needed by %s%s%s, is missing",
                   library, listing->name, needer ? " through " : "", text_or(needer, ""));
    lookup_advise_library(listing->probe, finding, library, listing->path);
    if (listing->probe->request->in_container &&
        text_in_list("libcuda.so.1 libnvidia-ml.so.1", library))
        finding_advise(finding,
                       "It is part of the host's GPU driver, which Apptainer mounts with --nv.");
    finding_advise(finding, listing->probe->request->in_container
                                ? "Add it to the image, or mount its folder and add that to the "
                                  "container's LD_LIBRARY_PATH."
                                : "Install it there, add its folder to LD_LIBRARY_PATH, or copy it "
                                  "with: srun --bcast --send-libs");
    finding_set_subject(finding, library);
    finding_set_text(finding, "library", library);
    finding_set_text(finding, "program", listing->name);
    finding_set_text(finding, "needed_by", text_or(needer, listing->name));
}

/* Cuts `text` at `mark` and returns what follows the mark, or NULL. */
static char *cut(char *text, const char *mark)
{
    char *at = text ? strstr(text, mark) : NULL;
    if (!at)
        return NULL;
    *at = '\0';
    return at + strlen(mark);
}

/* "LIBRARY: version `V' not found (required by OBJECT)" */
static void read_version_line(struct listing *listing, char *library)
{
    char *version = cut(library, ": version `");
    char *needer = cut(version, "' not found (required by ");
    if (!needer || !*needer)
        return;
    needer[strlen(needer) - 1] = '\0';
    array_each (known, &listing->probe->findings)
        if (text_equal(known->subject, text_basename(library)))
            return;
    struct finding *finding = probe_fail(listing->probe, CODE_LAUNCH_MISSING_VERSION,
                                         "version %s, needed by %s, is missing from %s", version,
                                         shown(listing, needer), library);
    finding_advise(finding, "The program was built against a newer %s. %s", text_basename(library),
                   listing->probe->request->in_container
                       ? "Use a newer image, or rebuild it in this one."
                       : "Load the module that it was built with, or rebuild it for these nodes.");
    finding_set_subject(finding, text_basename(library));
    finding_set_text(finding, "library", library);
    finding_set_text(finding, "version", version);
    finding_set_text(finding, "program", listing->name);
}

static void report_damaged(struct listing *listing, const char *path, const char *how)
{
    struct finding *finding =
        text_equal(path, listing->path)
            ? probe_fail(listing->probe, CODE_LAUNCH_CORRUPT, "%s cannot be loaded: %s",
                         listing->name, how)
            : probe_fail(listing->probe, CODE_LAUNCH_CORRUPT,
                         "%s, needed by %s, cannot be loaded: %s", path, listing->name, how);
    finding_advise(finding, "Build or copy it again; check that the disk was not full, and that "
                            "programs may run from its filesystem.");
    finding_set_subject(finding, text_basename(path));
    finding_set_text(finding, "path", path);
    finding_set_text(finding, "program", listing->name);
}

static void read_line(struct listing *listing, char *line)
{
    if (*line == '\t') { /* "NAME => PATH (0x...)", "PATH (0x...)" or "NAME => not found" */
        char *name = line + 1, *path = cut(name, " => ");
        if (text_equal(path, "not found")) {
            if (!names_has(&listing->missing, name))
                names_add(&listing->missing, name);
        } else if (cut(path ? path : name, " (0x") && (path || strchr(name, '/'))) {
            names_add(&listing->loaded, path ? path : name);
        }
        return;
    }
    char *absent = (char *)text_after(line, "Error loading shared library "); /* musl's wording */
    if (cut(absent, ": No such file") && !names_has(&listing->missing, absent))
        names_add(&listing->missing, absent);
    char *rest = (char *)text_after(text_after(line, listing->path), ": ");
    char *path = (char *)text_after(rest, "error while loading shared libraries: ");
    char *how = cut(path, ": ");
    if (how && strstr(how, "No such file"))
        names_add(&listing->missing, path);
    else if (how && strstr(how, "Cannot allocate memory"))
        listing->probe->unsure = true;
    else if (how)
        report_damaged(listing, path, how);
    else if (rest)
        read_version_line(listing, rest);
}

/* The file at which the loader crashes or hangs, by its own trace. The caller frees it. */
static char *last_tried(const struct listing *listing, int64_t deadline)
{
    struct child child;
    const char *last = listing->path;
    ask_loader(listing, "LD_DEBUG=libs", deadline, &child);
    for (char *rest = child.output.data, *line; (line = strsep(&rest, "\n"));)
        last = text_or(cut(line, "trying file="), last);
    char *path = text_copy(last);
    buf_free(&child.output);
    return path;
}

/* A library that is cut short kills the loader. */
static void explain_crash(struct listing *listing, int signal)
{
    auto_free char *last = last_tried(listing, listing->probe->deadline);
    report_damaged(listing, last, signal == SIGBUS ? "it is cut short" : "it crashes the loader");
}

/* A loader that is slow is asked where it waits, and then gets the rest of the time. The parent's
 * deadline ends that, and the parent names the file. */
static int ask_with_retry(const struct listing *listing, struct child *child)
{
    int64_t deadline = listing->probe->deadline, fifth = (deadline - clock_steady()) / 5;
    int error = ask_loader(listing, NULL, deadline - 2 * fifth, child);
    if (error != -ETIMEDOUT)
        return error;
    buf_free(&child->output);
    auto_free char *last = last_tried(listing, deadline - 3 * fifth / 2);
    if (!text_equal(last, listing->path))
        probe_touch(listing->probe, last);
    return ask_loader(listing, NULL, deadline + SECOND, child);
}

/* The loader maps a library whose end is missing without an error, and the program dies later. */
static void examine_library(struct listing *listing, const char *path)
{
    auto_elf struct elf elf = {0};
    probe_touch(listing->probe, path);
    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int error = fd < 0 ? -errno : elf_read(fd, &elf);
    if (error == -EBADMSG)
        report_damaged(listing, path, elf.damage);
    else if (!error)
        build_note(listing->probe, &listing->probe->library_builds, text_basename(path), fd, &elf);
}

static void list_libraries(struct listing *listing)
{
    struct probe *probe = listing->probe;
    auto_free char *state = text_format("the libraries of %s", listing->name);
    probe_touch(probe, state);

    struct child child;
    int error = ask_with_retry(listing, &child);
    int signal = !error && WIFSIGNALED(child.status) ? WTERMSIG(child.status) : 0;
    if (signal == SIGBUS || signal == SIGSEGV) {
        explain_crash(listing, signal);
    } else if (error || signal) {
        probe->unsure = true;
    } else {
        for (char *rest = child.output.data, *line; (line = strsep(&rest, "\n"));)
            read_line(listing, line);
        probe->unsure |= child.status != 0 && !probe->findings.count;
    }
    buf_free(&child.output);

    array_each (library, &listing->missing)
        report_missing(listing, *library);
    array_each (path, &listing->loaded)
        examine_library(listing, *path);
}

void loader_check(struct probe *probe, const struct target *target, int fd, const struct elf *elf)
{
    const char *name = target->name;
    if (!elf->loader || probe_skips_host(probe))
        return;
    probe_touch(probe, elf->loader);
    if (access(elf->loader, X_OK) < 0) {
        struct finding *finding =
            probe_fail(probe, CODE_LAUNCH_BAD_INTERPRETER, "%s, the loader of %s, %s", elf->loader,
                       name, errno == ENOENT ? "is missing" : "cannot be executed");
        finding_advise(
            finding,
            probe->request->in_container
                ? "It was built for another C library: rebuild it in this image, or use another."
            : elf->wide ? "It was built for another system: rebuild it here, or "
                          "run it in a container."
                        : "It is a 32-bit program: rebuild it for 64 bits.");
        finding_set_subject(finding, elf->loader);
        finding_set_text(finding, "interpreter", elf->loader);
        finding_set_text(finding, "program", name);
        return;
    }

    /* $ORIGIN is the folder of the real file, not of a link to it. */
    auto_free char *real = file_real_path(target->path);
    if (!real || !(is_glibc_loader(elf->loader) || is_musl_loader(elf->loader))) {
        probe->unsure = true;
        return;
    }
    if (!probe->request->about_to_run && !is_system_file(elf->loader)) {
        probe->unsure = probe->own_loader = true;
        return;
    }
    struct listing listing = {.probe = probe, .name = name, .path = real, .loader = elf->loader};
    size_t known = probe->findings.count;
    if (!probe->request->quick || !is_system_file(elf->loader) || is_set_id(real) ||
        is_musl_loader(elf->loader) ||
        !resolve_libraries(probe, real, elf->loader, &listing.loaded))
        list_libraries(&listing);
    probe->libraries = max64(probe->libraries, (int64_t)listing.loaded.count);
    if (!target->is_helper)
        mpi_check(probe, name, fd, elf, &listing.loaded, probe->findings.count == known);
    names_free(&listing.loaded);
    names_free(&listing.missing);
}
