/* From a file to what the kernel would run: through its "#!" lines, to a program and its loader. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "launch/probe.h"

#define HEAD_BYTES 256     /* what the kernel reads of a "#!" line */
#define MAX_INTERPRETERS 4 /* how many the kernel follows */

static void report_absent(struct probe *probe, const struct target *target)
{
    if (!target->script) {
        lookup_report_absent(probe, target->name, target->path);
        return;
    }
    struct finding *finding =
        probe_fail(probe, CODE_LAUNCH_BAD_INTERPRETER, "%s, the interpreter of %s, is missing",
                   target->name, target->script);
    lookup_advise_interpreter(probe, finding, target->name);
    finding_advise(finding, "%s, or change the \"#!\" line.",
                   probe->request->in_container ? "Add it to the image"
                                                : "Install it there, load its module");
    finding_set_subject(finding, target->name);
    finding_set_text(finding, "interpreter", target->name);
    finding_set_text(finding, "program", target->script);
}

static struct finding *report_refused(struct probe *probe, const struct target *target,
                                      const char *why)
{
    struct finding *finding =
        target->script
            ? probe_fail(probe, CODE_LAUNCH_BAD_INTERPRETER, "%s, the interpreter of %s, %s",
                         target->name, target->script, why)
            : probe_fail(probe, CODE_LAUNCH_NOT_EXECUTABLE, "%s %s", target->name, why);
    finding_set_subject(finding, target->name);
    finding_set_text(finding, "program", text_or(target->script, target->name));
    finding_set_text(finding, "path", target->path);
    return finding;
}

bool program_may_execute(struct probe *probe, const struct target *target)
{
    struct stat file;
    struct statvfs mount;
    probe_touch(probe, target->path);
    if (stat(target->path, &file) < 0) {
        int error = errno;
        auto_free char *why = text_format("cannot be reached (%s)", strerror(error));
        if (error == ENOENT || error == ENOTDIR)
            report_absent(probe, target);
        else
            report_refused(probe, target, why);
    } else if (!S_ISREG(file.st_mode)) {
        report_refused(probe, target, S_ISDIR(file.st_mode) ? "is a folder" : "is not a file");
    } else if (access(target->path, X_OK) == 0) {
        return true;
    } else if (statvfs(target->path, &mount) == 0 && (mount.f_flag & ST_NOEXEC)) {
        finding_advise(report_refused(probe, target, "lies on a filesystem mounted noexec"),
                       "Move it to a filesystem where programs may run.");
    } else {
        finding_advise(report_refused(probe, target, "lacks execute permission"),
                       "Its owner can fix that with: chmod +x %s", target->path);
    }
    return false;
}

void program_report_line_ends(struct probe *probe, const struct target *script)
{
    struct finding *finding =
        probe_fail(probe, CODE_LAUNCH_BAD_INTERPRETER,
                   "%s has Windows line ends (CRLF), which Linux cannot run", script->name);
    finding_advise(finding, "Convert it with: dos2unix %s", script->path);
    finding_set_subject(finding, script->name);
    finding_set_text(finding, "program", script->name);
}

/* "#!/usr/bin/env python3": the interpreter that matters is the one that env looks up. */
static void check_through_env(struct probe *probe, const struct target *script, char *argument)
{
    if (text_after(argument, "-S")) {
        argument += 2 + strspn(argument + 2, " \t");
        argument[strcspn(argument, " \t\r")] = '\0';
    }
    if (*argument == '-' || strpbrk(argument, "=$\\'\"")) {
        probe->unsure = true;
        return;
    }
    auto_free char *path = lookup_find(probe, argument, LOOKUP_SHELL);
    struct target interpreter = {argument, path, script->name, script->depth + 1};
    if (path)
        program_check(probe, &interpreter);
    else if (strchr(argument, '\r'))
        program_report_line_ends(probe, script);
    else if (strpbrk(argument, " \t"))
        finding_advise(report_refused(probe, &interpreter, "is taken by env as one name"),
                       "Start the line with: #!/usr/bin/env -S");
    else
        report_absent(probe, &interpreter);
}

static void check_script(struct probe *probe, const struct target *script, char *line)
{
    size_t length = strcspn(line, "\n");
    while (length && strchr(" \t", line[length - 1]))
        length--;
    line[length] = '\0';
    char *path = line + strspn(line, " \t"), *end = path + strcspn(path, " \t");
    char *argument = end + strspn(end, " \t");
    *end = '\0';

    struct target interpreter = {path, path, script->name, script->depth + 1};
    if (!*path)
        report_refused(probe, script, "names no interpreter after \"#!\"");
    else if (script->depth > MAX_INTERPRETERS)
        report_refused(probe, script, "is itself a script, and so on without end");
    else if (end[-1] == '\r' && access(path, F_OK) < 0)
        program_report_line_ends(probe, script);
    else if (!text_equal(text_basename(path), "env") || !*argument)
        program_check(probe, &interpreter);
    else if (program_may_execute(probe, &interpreter))
        check_through_env(probe, script, argument);
}

struct shebang {
    bool is_shell, stops_on_error;
};

/* A login shell reads profiles first, so what it will find is not known. */
static struct shebang read_shebang(const char *line)
{
    struct shebang shebang = {0};
    auto_free char *copy = text_copy_prefix(line, strcspn(line, "\n"));
    for (char *rest = copy, *word; (word = strsep(&rest, " \t"));) {
        if (shebang.is_shell && *word == '-' && strchr(word, 'l'))
            return (struct shebang){0};
        shebang.stops_on_error |= *word == '-' && word[1] != '-' && strchr(word, 'e');
        shebang.is_shell |= *word && text_in_list("sh bash dash", text_basename(word));
    }
    return shebang;
}

static void report_unknown_format(struct probe *probe, const struct target *target,
                                  const char *head, size_t length)
{
    if (!length)
        report_refused(probe, target, "is empty");
    else if (text_after(head, "\xef\xbb\xbf#!"))
        finding_advise(report_refused(probe, target, "has a byte order mark before its \"#!\""),
                       "Remove it with: dos2unix %s", target->path);
    else if (strlen(head) == length)
        finding_advise(report_refused(probe, target, "is a text file without a \"#!\" line"),
                       "Slurm does not fall back on a shell. Start it with: #!/bin/bash");
    else
        report_refused(probe, target, "is in no format that Linux can run");
}

static void check_binary(struct probe *probe, const struct target *target, int fd, const char *head,
                         size_t length)
{
    auto_elf struct elf elf;
    int error = elf_read(fd, &elf);
    bool foreign = error == -ENOEXEC || (!error && !elf_is_native(&elf));
    struct finding *finding = NULL;
    if (error == -EBADMSG) {
        finding =
            probe_fail(probe, CODE_LAUNCH_CORRUPT, "%s is damaged: %s", target->name, elf.damage);
        finding_advise(finding, "Build or copy it again; check that the disk was not full.");
    } else if (foreign ? binfmt_accepts(target->path, (const unsigned char *)head, length)
                       : error) {
        probe->unsure = true;
    } else if (error && target->shell_fallback && strlen(head) == length) {
        probe->unsure |= length > 0;
    } else if (error) {
        report_unknown_format(probe, target, head, length);
    } else if (foreign) {
        finding = probe_fail(probe, CODE_LAUNCH_WRONG_ARCH, "%s is built for %s, but the CPU is %s",
                             target->name, elf_architecture(&elf).text, elf_own_architecture());
        finding_advise(finding, "Rebuild it for these nodes, or use a partition that matches it.");
        finding_set_text(finding, "architecture", elf_architecture(&elf).text);
    } else if (!elf.is_program) {
        finding_advise(report_refused(probe, target, "is an object or core file, not a program"),
                       "Link it first.");
    } else if (!elf.loader && elf.needed.count) {
        report_refused(probe, target, "is a shared library, not a program");
    } else {
        build_note(probe, &probe->program_builds, target->name, fd, &elf);
        loader_check(probe, target, fd, &elf);
    }
    finding_set_subject(finding, target->name);
    finding_set_text(finding, "program", target->name);
}

void program_check(struct probe *probe, const struct target *target)
{
    if (!program_may_execute(probe, target))
        return;
    if (!target->script && !probe->path)
        probe->path = text_copy(target->path);

    char head[HEAD_BYTES + 1] = "";
    auto_close int fd = open(target->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = fd < 0 ? -1 : pread(fd, head, HEAD_BYTES, 0);
    if (length < 0) { /* a program may be executable and not readable */
        probe->unsure = true;
    } else if (text_after(head, "#!")) {
        build_note(probe, &probe->program_builds, target->name, fd, NULL);
        size_t known = probe->findings.count;
        struct shebang shebang = read_shebang(head + 2);
        check_script(probe, target, head + 2);
        if (shebang.is_shell && target->argv && probe->findings.count == known)
            script_check_file(probe, target, shebang.stops_on_error);
    } else {
        check_binary(probe, target, fd, head, (size_t)length);
    }
}
