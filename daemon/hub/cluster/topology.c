/* The levels above the config's modules: its chassis and switches, then Slurm's leaf switches. */
#include "hub/cluster/topology.h"

#include "config/modules.h"
#include "hub/core/service.h"
#include "hub/policy/levels.h"
#include "hub/slurm/commands.h"

#define POLL_INTERVAL (10 * MINUTE)
#define RETRY (5 * SECOND)

static struct {
    void (*changed)(void);
    struct event *timer;
    struct worker *worker;
    char *text, *error; /* Slurm's last good answer; why the latest poll failed */
    struct names left_out;
} topology;

void topology_apply(struct cluster *cluster)
{
    const struct config *config = hub_config();
    const struct block_kind *const kinds[] = {&chassis_kind, &switch_kind};
    struct names *left_out = &topology.left_out;
    names_free(left_out);
    for (size_t i = 0; i < COUNT(kinds); i++)
        array_each (block, &config->blocks)
            if ((*block)->kind == kinds[i] &&
                levels_enclose(cluster, (*block)->title, (*block)->nodes) < 0)
                names_add(left_out, (*block)->title);
    if (config->topology && topology.text)
        levels_from_topology(cluster, topology.text, left_out);
}

void topology_findings(struct findings *out)
{
    auto_buf struct buf names = {0};
    array_each (name, &topology.left_out) {
        buf_separate(&names, ", ");
        buf_puts(&names, *name);
    }
    if (names.length)
        finding_advise(findings_add(out, CODE_MODULE_LEFT_OUT, SEVERITY_WARN, BLAME_SITE,
                                    "the hub does not use %.200s as a module", buf_text(&names)),
                       "A chassis or switch needs a name of its own, and must hold all of each "
                       "smaller module that it touches.");
    if (hub_config()->topology && topology.error)
        finding_set_subject(findings_add(out, CODE_MODULE_LEFT_OUT, SEVERITY_WARN, BLAME_SITE,
                                         "the hub cannot read Slurm's topology: %s",
                                         topology.error),
                            "topology");
}

/* After a failure the last good answer is kept. */
static void on_answer(void *context, const struct work_done *done)
{
    (void)context;
    const char *text = buf_text(&done->output);
    const char *error = text_or(done->failure, *text ? NULL : text_or(done->errors, NULL));
    topology.worker = NULL;
    text_replace(&topology.error, error);
    timer_hasten(topology.timer, error ? RETRY : POLL_INTERVAL);
    if (error || text_equal(text, topology.text))
        return;
    text_replace(&topology.text, text);
    topology.changed();
}

static void on_timer(void)
{
    if (hub_config()->topology && !topology.worker)
        topology.worker = slurm_show_topology(on_answer);
}

void topology_open(void (*changed)(void))
{
    topology.changed = changed;
    topology.timer = hub_timer(on_timer);
    topology_refresh();
}

void topology_refresh(void)
{
    timer_set(topology.timer, 0);
}

void topology_close(void)
{
    worker_cancel(topology.worker);
    event_free(topology.timer);
    free(topology.text);
    free(topology.error);
    names_free(&topology.left_out);
}
