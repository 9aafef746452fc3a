#include "launch/jobview.h"

#include <ctype.h>

#include "base/ranges.h"
#include "base/text.h"

/* Keeps sums over all nodes from overflowing. */
#define MAX_AMOUNT (INT64_MAX / MAX_HOSTS / 4)

/* Copies the word that follows `key`, where that starts a word of `line`. NULL if there is none. */
static char *value_of(const char *line, const char *key)
{
    for (const char *at = line; (at = strstr(at, key)); at++)
        if (at == line || at[-1] == ' ')
            return text_copy_prefix(at + strlen(key), strcspn(at + strlen(key), " "));
    return NULL;
}

static char *next_line(char **rest)
{
    char *line = strsep(rest, "\n");
    return line ? line + strspn(line, " ") : NULL;
}

static int64_t amount(const char *text, int (*parse)(const char *, int64_t *))
{
    int64_t number;
    return text && parse(text, &number) == 0 ? min64(number, MAX_AMOUNT) : 0;
}

/* Reads a list such as "cpu=2,mem=100M,node=1,gres/gpu=1". */
static void read_tres(char *list, int64_t amounts[RESOURCE_COUNT])
{
    for (char *item; (item = strsep(&list, ","));) {
        if (text_after(item, "cpu="))
            amounts[RESOURCE_CPUS] = amount(text_after(item, "cpu="), text_parse_number);
        if (text_after(item, "mem="))
            amounts[RESOURCE_MEMORY] = amount(text_after(item, "mem="), text_parse_size);
        if (text_after(item, "gres/gpu="))
            amounts[RESOURCE_GPUS] = amount(text_after(item, "gres/gpu="), text_parse_number);
    }
}

int64_t gres_count_gpus(const char *list)
{
    auto_free char *copy = text_copy(list);
    int64_t count = 0;
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        item[strcspn(item, "(")] = '\0';
        const char *name = text_after(item, "gres") && item[4] ? item + 5 : item;
        const char *last = strrchr(name, ':');
        int64_t each = 1;
        if (!text_equal(name, "gpu") && !text_after(name, "gpu:"))
            continue;
        if (last)
            text_parse_number(last + 1, &each);
        count += min64(each, MAX_AMOUNT - count);
    }
    return count;
}

/* Reads a line such as "Nodes=n[1-2] CPU_IDs=0-3 Mem=200 GRES=gpu:2(IDX:0-1)". */
static void read_nodes(struct job_view *view, const char *line)
{
    auto_free char *list = value_of(line, "Nodes="), *ids = value_of(line, "CPU_IDs=");
    auto_free char *megabytes = value_of(line, "Mem="), *gres = value_of(line, "GRES=");
    auto_names struct names names = {0};
    auto_ranges struct ranges cpus = {0};
    if (!list || !ids || hostlist_expand(&names, list) < 0)
        return;
    ranges_parse(&cpus, ids);
    int64_t memory = min64(amount(megabytes, text_parse_number), MAX_AMOUNT / MB) * MB;
    array_each (name, &names) {
        char *copy = view->nodes.count < MAX_HOSTS ? text_copy(*name) : NULL;
        struct job_node *node = copy ? array_push(&view->nodes) : NULL;
        if (node)
            *node = (struct job_node){copy,
                                      {(int64_t)ranges_size(&cpus), memory, gres_count_gpus(gres)}};
        else
            free(copy);
    }
}

static int compare_nodes(const void *a, const void *b)
{
    return strcmp(((const struct job_node *)a)->name, ((const struct job_node *)b)->name);
}

static char *name_in_steps(const char *first_line, int64_t job)
{
    auto_free char *array = value_of(first_line, "ArrayJobId=");
    auto_free char *task = value_of(first_line, "ArrayTaskId=");
    return array && task ? text_format("%s_%s", array, task) : text_format("%lld", (long long)job);
}

int job_view_read_job(struct job_view *view, int64_t job, const char *text)
{
    unsigned failures = alloc_failures();
    auto_free char *copy = text_copy(text);
    int64_t total[RESOURCE_COUNT] = {0};
    bool ours = false; /* an array's id shows all its tasks */
    for (char *rest = copy, *line; (line = next_line(&rest));) {
        if (text_after(line, "JobId=")) {
            ours = !view->name && strtoll(text_after(line, "JobId="), NULL, 10) == job;
            view->name = ours ? name_in_steps(line, job) : view->name;
        } else if (ours && (text_after(line, "TRES=") || text_after(line, "AllocTRES="))) {
            read_tres(strchr(line, '=') + 1, total);
        } else if (ours && text_after(line, "Nodes=")) {
            read_nodes(view, line);
        } else if (ours && text_after(line, "TresPerNode=")) {
            view->gpus_per_node = gres_count_gpus(text_after(line, "TresPerNode="));
        }
    }
    if (alloc_failures() != failures) {
        job_view_free(view);
        return -ENOMEM;
    }
    array_sort(&view->nodes, compare_nodes);
    for (int resource = 0; resource < RESOURCE_COUNT; resource++) {
        int64_t sum = 0;
        array_each (node, &view->nodes)
            sum += node->has[resource];
        view->known[resource] = total[resource] > 0 && sum >= total[resource];
    }
    return view->name ? 0 : -ENOENT;
}

static void free_steps(struct job_view *view)
{
    array_each (step, &view->steps) {
        free(step->srun);
        free(step->nodes);
    }
    free(view->steps.at);
    view->steps.at = NULL;
    view->steps.count = 0;
}

/* Adds the step whose id starts `text`. NULL if it is another job's, or not srun's. */
static struct job_step *add_step(struct job_view *view, const char *text)
{
    const char *dot = view->name ? text_after(text, view->name) : NULL;
    const char *id = dot ? text_after(dot, ".") : NULL;
    bool pending =
        id && (text_after(id, "TBD") || text_after(id, "TDB")); /* 22.05 has the latter */
    if (!id || !(isdigit((unsigned char)*id) || pending))
        return NULL;
    struct job_step *step = array_push(&view->steps);
    if (step)
        step->id = pending ? -1 : strtoll(id, NULL, 10);
    return step;
}

void job_view_read_steps(struct job_view *view, const char *text)
{
    unsigned failures = alloc_failures();
    auto_free char *copy = text_copy(text);
    struct job_step *step = NULL;
    free_steps(view);
    for (char *rest = copy, *line; (line = next_line(&rest));) {
        if (text_after(line, "StepId="))
            step = add_step(view, text_after(line, "StepId="));
        else if (step && !step->nodes && text_after(line, "State="))
            step->nodes = value_of(line, "NodeList=");
        else if (step && !step->srun && text_after(line, "SrunHost:Pid="))
            step->srun = value_of(line, "SrunHost:Pid=");
        else if (step && text_after(line, "TRES="))
            read_tres(strchr(line, '=') + 1, step->holds);
    }
    if (alloc_failures() != failures)
        free_steps(view);
}

const struct job_node *job_view_find_node(const struct job_view *view, const char *name)
{
    struct job_node key = {.name = (char *)name};
    return view->nodes.count
               ? bsearch(&key, view->nodes.at, view->nodes.count, sizeof key, compare_nodes)
               : NULL;
}

void job_view_free(struct job_view *view)
{
    free_steps(view);
    array_each (node, &view->nodes)
        free(node->name);
    free(view->nodes.at);
    free(view->name);
    *view = (struct job_view){0};
}
