/* The levels above the config's modules: its chassis and switches, then Slurm's leaf switches.
 * The library's call for those changes between releases, and the command does not. */
#include "config/modules.h"
#include "hub.h"
#include "hub/policy/levels.h"

#define LOOK_AGAIN (10 * MINUTE)
#define RETRY (5 * SECOND)

void topology_apply(struct hub *hub, struct cluster *cluster)
{
    const struct config *config = &hub->service.config;
    const struct block_kind *const kinds[] = {&chassis_kind, &switch_kind};
    struct names *left_out = &hub->topology.left_out;
    names_free(left_out);
    for (size_t i = 0; i < COUNT(kinds); i++)
        array_each (block, &config->blocks)
            if ((*block)->kind == kinds[i] &&
                levels_enclose(cluster, (*block)->title, (*block)->nodes) < 0)
                names_add(left_out, (*block)->title);
    if (config->topology && hub->topology.text)
        levels_from_topology(cluster, hub->topology.text, left_out);
}

void topology_findings(const struct hub *hub, struct findings *out)
{
    auto_buf struct buf names = {0};
    array_each (name, &hub->topology.left_out) {
        buf_separate(&names, ", ");
        buf_puts(&names, *name);
    }
    if (names.length)
        finding_advise(findings_add(out, CODE_MODULE_LEFT_OUT, SEVERITY_WARN, BLAME_SITE,
                                    "the hub does not use %.200s as a module", buf_text(&names)),
                       "A chassis or switch needs a name of its own, and must hold all of each "
                       "smaller module that it touches.");
    if (hub->service.config.topology && hub->topology.error)
        finding_set_subject(findings_add(out, CODE_MODULE_LEFT_OUT, SEVERITY_WARN, BLAME_SITE,
                                         "the hub cannot read Slurm's topology: %s",
                                         hub->topology.error),
                            "topology");
}

/* After a failure the last good answer stands. */
static void on_answer(void *context, const struct work_done *done)
{
    struct hub *hub = context;
    struct topology *topology = &hub->topology;
    const char *text = buf_text(&done->output);
    const char *error = text_or(done->failure, *text ? NULL : text_or(done->errors, NULL));
    topology->worker = NULL;
    text_replace(&topology->error, error);
    timer_hasten(topology->timer, error ? RETRY : LOOK_AGAIN);
    if (error || text_equal(text, topology->text))
        return;
    text_replace(&topology->text, text);
    roster_update(hub);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hub *hub = context;
    char scontrol[] = SLURM_BIN_DIR "/scontrol";
    char *argv[] = {scontrol, "show", "topology", NULL};
    if (hub->service.config.topology && !hub->topology.worker)
        hub->topology.worker = worker_run(&hub->service, argv, "", SLURM_DEADLINE, on_answer, hub);
}

void topology_look(struct hub *hub)
{
    if (!hub->topology.timer)
        hub->topology.timer = timer_new(&hub->service, on_timer, hub);
    timer_set(hub->topology.timer, 0);
}

void topology_close(struct hub *hub)
{
    worker_cancel(hub->topology.worker);
    event_free(hub->topology.timer);
    free(hub->topology.text);
    free(hub->topology.error);
    names_free(&hub->topology.left_out);
}
