/* From a name to a file and, when there is none, to the file that the user may have meant.
 *
 * Slurm's lookup is not execvp's: any name that starts with neither "/" nor "." is searched along
 * PATH, even "bin/app"; the first match that is not a folder wins, executable or not; and the
 * working directory is the fallback.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "launch/forwarded.h"
#include "launch/probe.h"

/* Of all folders together, in the search for a similar name. Every node reads them. */
#define MAX_ENTRIES 8192

/* An empty item is the working directory to a shell and the loader, and nothing to Slurm. */
static void split_path(const char *list, bool empty_is_here, struct names *folders)
{
    auto_free char *copy = text_copy(list);
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));)
        if (*folder || empty_is_here)
            names_add(folders, text_or(folder, "."));
}

static bool is_file(struct probe *probe, const char *path)
{
    struct stat file;
    probe_touch(probe, text_or(path, ""));
    return path && stat(path, &file) == 0 && !S_ISDIR(file.st_mode);
}

/* execvp passes over a file that cannot be executed, but fails for its sake if it finds no other.
 */
static char *search(struct probe *probe, const char *name, enum lookup lookup)
{
    auto_names struct names folders = {0};
    const char *list = env_get(probe->env, "PATH");
    char *refused = NULL;
    split_path(list || lookup == LOOKUP_SLURM ? list : "/bin:/usr/bin", lookup != LOOKUP_SLURM,
               &folders);
    array_each (folder, &folders) {
        char *path = text_format("%s/%s", *folder, name);
        bool exists = is_file(probe, path);
        if (exists && (lookup == LOOKUP_SLURM || access(path, X_OK) == 0)) {
            free(refused);
            return path;
        }
        if (exists && !refused)
            refused = path;
        else
            free(path);
    }
    return refused;
}

char *lookup_find(struct probe *probe, const char *name, enum lookup lookup)
{
    if (lookup == LOOKUP_SLURM ? *name == '/' || *name == '.' : strchr(name, '/') != NULL)
        return text_copy(name);
    char *found = search(probe, name, lookup);
    if (found || lookup == LOOKUP_SHELL)
        return found;
    struct stat file;
    probe_touch(probe, name);
    return strchr(name, '/') || lstat(name, &file) == 0 ? text_copy(name) : NULL;
}

struct likeness {
    const char *wanted;
    int mode;        /* that a match must allow, as for access */
    size_t distance; /* a match must be nearer than this */
    size_t entries;
    char *path;
};

static void find_similar(struct probe *probe, const char *folder, struct likeness *best)
{
    probe_touch(probe, folder);
    auto_closedir DIR *dir = dir_open(AT_FDCWD, folder);
    for (struct dirent *entry; dir && best->entries++ < MAX_ENTRIES && (entry = dir_next(dir));) {
        size_t distance = text_distance(entry->d_name, best->wanted);
        /* Among equals the first by name wins, so that all nodes report the same. */
        if (distance > best->distance ||
            (distance == best->distance &&
             (!best->path || strcmp(entry->d_name, text_basename(best->path)) >= 0)))
            continue;
        char *path = text_format("%s/%s", folder, entry->d_name);
        if (is_file(probe, path) && access(path, best->mode) == 0) {
            text_replace(&best->path, path);
            best->distance = distance;
        }
        free(path);
    }
}

static bool advise_similar(struct probe *probe, struct finding *finding, const char *name,
                           bool searched)
{
    const char *base = text_basename(name);
    struct likeness best = {base, searched ? X_OK : F_OK,
                            strlen(base) < 4   ? 1
                            : strlen(base) < 6 ? 2
                                               : 3};
    auto_names struct names folders = {0};
    auto_free char *own =
        base > name ? text_copy_prefix(name, (size_t)(base - name - 1)) : text_copy(".");
    names_add(&folders, text_or(own, "/"));
    if (searched)
        split_path(env_get(probe->env, "PATH"), false, &folders);
    array_each (folder, &folders)
        find_similar(probe, *folder, &best);
    auto_free char *similar = best.path;
    if (similar) {
        finding_advise(finding, "Did you mean %s?", similar);
        finding_set_text(finding, "similar", similar);
    }
    return similar;
}

/* Where the same name does lead to a file on this node. */
static bool advise_elsewhere(struct probe *probe, struct finding *finding, const char *name)
{
    const char *base = text_basename(name), *submitted = env_get(probe->env, "SLURM_SUBMIT_DIR");
    auto_free char *here = text_format("./%s", base);
    auto_free char *there =
        submitted && *name != '/'
            ? text_format("%s/%s", submitted, text_or(text_after(name, "./"), name))
            : NULL;
    auto_free char *along = *base ? search(probe, base, LOOKUP_SHELL) : NULL;
    const char *found = is_file(probe, here) ? here : is_file(probe, there) ? there : along;
    if (!found)
        return false;
    finding_advise(finding, "It is %s: start it as %s",
                   found == here    ? "in the working directory"
                   : found == there ? "in the folder that the job was submitted from"
                                    : "along PATH",
                   found);
    finding_set_text(finding, "found_at", found);
    return true;
}

static bool advise_submit_host(struct probe *probe, struct finding *finding, const char *name)
{
    auto_names struct names sent = {0};
    forwarded_list(probe->env, FORWARDED_PROGRAM, &sent);
    if (probe->request->in_container || sent.count < 2 || !text_equal(sent.at[0], name) ||
        !*sent.at[1])
        return false;
    if (is_file(probe, sent.at[1]))
        finding_advise(finding, "The job's %s is not the one that srun had: start it as %s",
                       strchr(name, '/') ? "working directory" : "PATH", sent.at[1]);
    else
        finding_advise(finding,
                       "The submit host has it, as %s. Move it to a shared filesystem, or copy it "
                       "to the nodes with: srun --bcast",
                       sent.at[1]);
    finding_set_text(finding, "found_at", sent.at[1]);
    return true;
}

void lookup_report_absent(struct probe *probe, const char *name, const char *path)
{
    char link[PATH_MAX] = "";
    bool is_link = path && readlink(path, link, sizeof link - 1) > 0;
    const char *list = env_get(probe->env, "PATH");
    struct finding *finding =
        is_link ? probe_fail(probe, CODE_LAUNCH_NOT_FOUND,
                             "%s is a link to %s, which does not exist", name, link)
                : probe_fail(probe, CODE_LAUNCH_NOT_FOUND, "%s %s", name,
                             path ? "does not exist" : "is not found along PATH");
    finding_set_subject(finding, name);
    finding_set_text(finding, "program", name);
    if (!path)
        finding_set_text(finding, "search_path", text_or(list, ""));
    if (advise_submit_host(probe, finding, name) || is_link ||
        advise_elsewhere(probe, finding, name) || advise_similar(probe, finding, name, !path))
        return;
    if (probe->request->in_container)
        finding_advise(finding, "Check the name. Add the program to the image, or mount its folder "
                                "in the container.");
    else if (path)
        finding_advise(finding, "Check the name. Keep the program on a shared filesystem, or "
                                "copy it to the nodes with: srun --bcast");
    else if (list)
        finding_advise(finding, "Check the name, load its module, or give its full path.");
    else
        finding_advise(finding, "The job has no PATH, as with --export=NONE: give the full path.");
}

void lookup_advise_interpreter(struct probe *probe, struct finding *finding, const char *name)
{
    auto_free char *third = text_format("%s3", text_basename(name));
    auto_free char *found = search(probe, text_basename(name), LOOKUP_SHELL);
    if (!found && third)
        found = search(probe, third, LOOKUP_SHELL);
    if (found) {
        finding_advise(finding, "There is %s.", found);
        finding_set_text(finding, "found_at", found);
    }
}

void lookup_advise_library(struct probe *probe, struct finding *finding, const char *library,
                           const char *program)
{
    static const char *const nearby[] = {"", "/lib", "/../lib", "/../lib64"};
    const char *list = env_get(probe->env, "LD_LIBRARY_PATH");
    auto_names struct names folders = {0};
    if (!list && !probe->request->in_container && env_get(probe->env, FORWARDED_HAD_LIBRARY_PATH))
        finding_advise(finding, "The job did not get your LD_LIBRARY_PATH, as with --export=NONE.");
    split_path(list, true, &folders);
    for (size_t i = 0; i < COUNT(nearby); i++) {
        auto_free char *folder =
            text_format("%.*s%s", (int)(text_basename(program) - program - 1), program, nearby[i]);
        names_add(&folders, text_or(folder, "/"));
    }
    names_add(&folders, ".");
    array_each (folder, &folders) {
        auto_elf struct elf elf = {0};
        auto_free char *path = text_format("%s/%s", *folder, library);
        auto_free char *real = is_file(probe, path) ? file_real_path(*folder) : NULL;
        if (!real)
            continue;
        auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd < 0)
            finding_advise(finding, "There is one in %s, but you may not read it.", real);
        else if (elf_read(fd, &elf) == 0 && !(elf.wide && elf_is_native(&elf)))
            finding_advise(finding, "There is one in %s, but it is built for %s.", real,
                           elf_architecture(&elf).text);
        else
            finding_advise(finding, "There is one in %s, where the loader does not look.", real);
        finding_set_text(finding, "found_at", real);
        return;
    }
}
