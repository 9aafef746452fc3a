/* Reads and compares the CPUs' instruction sets. */
#include "job/cpu.h"

#include <fcntl.h>

#define FIRST_BLOCK_BYTES 8192
#define MAX_NAMED 6

static bool is_instruction_set(const char *flag)
{
    static const char *const starts[] = {
        "avx",   "amx", "sse4",  "ssse3",   "fma",  "bmi",  "f16c",    "popcnt", "abm",
        "movbe", "adx", "aes",   "vaes",    "sha",  "gfni", "vpclmul", "xop",    "apx",
        "sve",   "sme", "asimd", "atomics", "bf16", "i8mm", "lrcpc"};
    for (size_t i = 0; i < COUNT(starts); i++)
        if (text_after(flag, starts[i]) && !text_in_list("smep,sme_amd", flag))
            return true;
    return false;
}

/* The value on the first line with this name, whatever white space pads it. */
static char *value_of(const char *cpuinfo, const char *name)
{
    for (const char *line = cpuinfo; line; line = text_after(strchr(line, '\n'), "\n")) {
        const char *rest = text_after(line, name);
        rest = rest ? text_after(rest + strspn(rest, " \t"), ":") : NULL;
        if (!rest)
            continue;
        rest += strspn(rest, " \t");
        return xalloc(strndup(rest, strcspn(rest, "\r\n")));
    }
    return NULL;
}

static void parse_first_processor(struct cpu *cpu, const char *cpuinfo)
{
    auto_free char *model = value_of(cpuinfo, "model name"), *flags = value_of(cpuinfo, "flags");
    auto_buf struct buf kept = {0};
    if (!flags)
        flags = value_of(cpuinfo, "Features");
    for (char *rest = flags, *flag; (flag = strsep(&rest, " \t"));) {
        if (!is_instruction_set(flag))
            continue;
        buf_separate(&kept, " ");
        buf_puts(&kept, flag);
    }
    text_set(cpu->model, model);
    text_set(cpu->flags, buf_text(&kept));
}

void cpu_read(struct cpu *cpu, int root)
{
    char text[FIRST_BLOCK_BYTES];
    auto_close int fd = openat(root, "proc/cpuinfo", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[max64(length, 0)] = '\0';
    parse_first_processor(cpu, text);
}

bool cpu_explain(const struct step_reports *reports, struct names *failing,
                 const struct node_lookup *lookup, struct finding *finding)
{
    auto_names struct names lacking = {0}, having = {0}, others = {0};
    const char *model = NULL;
    array_each (report, reports) {
        struct node_facts facts = lookup->node(lookup->context, report->node);
        bool fails = names_has(failing, report->node);
        if (!text_or(facts.cpu_flags, NULL))
            continue;
        struct names *kinds = fails ? &lacking : &having;
        if (!names_has(kinds, facts.cpu_flags))
            names_add(kinds, facts.cpu_flags);
        if (fails)
            model = model ? model : facts.cpu_model;
        else
            names_add(&others, report->node);
    }
    auto_buf struct buf missing = {0};
    auto_free char *candidates = having.count && lacking.count ? xstrdup(having.at[0]) : NULL;
    size_t count = 0;
    for (char *rest = candidates, *flag; (flag = strsep(&rest, " "));) {
        bool explains = true;
        array_each (flags, &having)
            explains &= text_in_list(*flags, flag);
        array_each (flags, &lacking)
            explains &= !text_in_list(*flags, flag);
        if (explains && count++ < MAX_NAMED) {
            buf_separate(&missing, " ");
            buf_puts(&missing, flag);
        }
    }
    if (!count)
        return false;
    auto_free char *rest = hostlist_fold(&others);
    finding_summarize(finding, "%s; the CPUs there lack %s%s, which those of %.200s have",
                      finding->summary, buf_text(&missing), count > MAX_NAMED ? " and more" : "",
                      rest);
    finding_advise(
        finding,
        "Rebuild it for the oldest CPU (%s), without -march=native or -xHost, or keep to one "
        "kind of node with --constraint or --exclude.",
        text_or(model, "model unknown"));
    finding_set_text(finding, "missing_flags", buf_text(&missing));
    return true;
}
