/* From a command line to the user's program, which may be started through wrappers and launchers.
 */
#include "launch/probe.h"

/* A ./time or ./env of the user's own is no wrapper. */
static bool is_installed(const char *path)
{
    const char *name = text_basename(path);
    return name - path >= 5 && text_after(name - 5, "/bin/");
}

/* A helper that came with the system is trusted to start until the launch has failed: asking its
 * loader would double the cost of the check. */
static bool helper_starts(struct probe *probe, struct target *helper)
{
    size_t known = probe->findings.count;
    bool is_system = text_after(helper->path, "/usr/bin/") || text_after(helper->path, "/bin/");
    const char *path = probe->path;
    int64_t libraries = probe->libraries;
    helper->is_helper = true;
    helper->argv = NULL;
    if (is_system && !probe->request->after_failure)
        program_may_execute(probe, helper);
    else
        program_check(probe, helper);
    probe->path = path;
    probe->libraries = libraries;
    return probe->findings.count == known;
}

void command_check(struct probe *probe, char *const *argv, enum lookup lookup)
{
    if (!argv || !text_or(argv[0], NULL) || probe->depth >= MAX_WRAPPERS) {
        probe->unsure = true;
        return;
    }
    auto_free char *path = lookup_find(probe, argv[0], lookup);
    const char *name = text_basename(argv[0]);
    struct target target = {.name = text_equal(name, "slurm_script") ? "the batch script" : argv[0],
                            .path = path,
                            .argv = argv,
                            .shell_fallback = lookup != LOOKUP_SLURM};
    const struct wrapper *wrapper = path && is_installed(path) ? wrapper_find(name) : NULL;
    bool is_launcher = path && argv[1] && is_installed(path) && mpirun_is_launcher(name);
    bool is_proxy = path && probe->request->step.node && mpirun_is_proxy(name);

    size_t known = probe->findings.count;
    probe->depth++;
    if (!is_launcher && !is_proxy && !(wrapper && wrapper_starts_something(wrapper, argv))) {
        if (!probe->program)
            probe->program = text_copy(argv[0]);
        if (path)
            program_check(probe, &target);
        else
            lookup_report_absent(probe, argv[0], NULL);
        if (path && probe->findings.count == known && container_is_runtime(name))
            container_follow(probe, path, argv);
    } else if (helper_starts(probe, &target)) {
        if (wrapper)
            wrapper_follow(probe, wrapper, argv);
        else if (is_launcher)
            mpirun_follow(probe, path, argv);
        else
            mpirun_follow_proxy(probe, name);
    }
    probe->depth--;
}
