/* Are the site's links up, and at their rates? A link is a network interface or a fabric port. */
#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "health/adapter.h"
#include "health/site.h"

struct link {
    char state[48];
    bool up;
    int64_t instance; /* see adapter_instance */
    int64_t rate;     /* Mb/s; 0 if it is not known */
};

static int read_attribute(struct check_pass *pass, const char *folder, const char *name, char *line,
                          size_t size)
{
    return adapter_read(pass, line, size, "%s/%s", folder, name);
}

/* For what the kernel knows without asking the driver, which needs no probe. */
static int read_flag(struct check_pass *pass, const char *folder, const char *name, char *line,
                     size_t size)
{
    char path[192];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return file_read_line(pass->root, path, line, size);
}

static int read_interface(struct check_pass *pass, const struct link_block *wanted,
                          struct link *link)
{
    char folder[160], line[32];
    snprintf(folder, sizeof folder, "sys/class/net/%s", wanted->block.title);
    link->instance = adapter_instance(pass, folder);
    int error = read_flag(pass, folder, "operstate", link->state, sizeof link->state);
    /* Loopback and some drivers report no state, but do report a carrier. */
    link->up = text_equal(link->state, "up") ||
               (text_equal(link->state, "unknown") &&
                read_attribute(pass, folder, "carrier", line, sizeof line) == 0 && *line == '1');
    if (link->up && wanted->rate > 0 &&
        read_attribute(pass, folder, "speed", line, sizeof line) == 0)
        text_parse_number(line, &link->rate);
    return error;
}

/* "mlx5_0:2", or "mlx5_0" for its first port. */
static int read_port(struct check_pass *pass, const struct link_block *wanted, struct link *link)
{
    const char *name = wanted->block.title, *colon = strchr(name, ':');
    char folder[160], line[48];
    snprintf(folder, sizeof folder, "sys/class/infiniband/%.*s/ports/%s", (int)strcspn(name, ":"),
             name, colon ? colon + 1 : "1");
    link->instance = adapter_instance(pass, folder);
    int error = read_attribute(pass, folder, "state", line, sizeof line);
    const char *word = strchr(line, ' ');
    if (error || !word)
        return error ? error : -EBADMSG;
    text_set(link->state, word + 1);
    link->up = text_after(link->state, "ACTIVE") != NULL;
    if (link->up && wanted->rate > 0 &&
        read_attribute(pass, folder, "rate", line, sizeof line) == 0) {
        double gigabits = strtod(line, NULL);
        link->rate = gigabits > 0 && gigabits < 1e6 ? (int64_t)(gigabits * 1000) : 0;
    }
    return 0;
}

static void judge(struct check_pass *pass, struct check_result *result,
                  const struct link_block *wanted)
{
    const char *name = wanted->block.title;
    struct link link = {0};
    int error = read_interface(pass, wanted, &link);
    if (error == -ENOENT)
        error = read_port(pass, wanted, &link);
    char key[GAUGE_NAME_SIZE];
    snprintf(key, sizeof key, "link %.80s", name);
    if ((!error || error == -ENOENT) &&
        adapter_link_is_training(pass, key, link.instance, link.up)) {
        site_unknown(result, "link %s is still coming up", name);
        result->training = true;
        return;
    }
    if (error == -ENOENT)
        finding_advise(
            site_report(result, CODE_HARDWARE_LINK, SEVERITY_FAIL, name, "link %s is missing",
                        name),
            "See the kernel log for its adapter, or correct its link block in rollcall.conf.");
    else if (error)
        site_unknown(result, "the state of %s cannot be read (%s)", name, strerror(-error));
    else if (!link.up)
        finding_advise(site_report(result, CODE_HARDWARE_LINK, SEVERITY_FAIL, name, "link %s is %s",
                                   name, link.state),
                       "Check its cable and its switch port.");
    else if (wanted->rate > 0 && !link.rate)
        site_unknown(result, "%s does not report its rate", name);
    else if (link.rate < wanted->rate)
        finding_advise(site_report(result, CODE_HARDWARE_LINK_RATE, SEVERITY_FAIL, name,
                                   "link %s runs at %g Gb/s, not %g", name,
                                   (double)link.rate / 1000, (double)wanted->rate / 1000),
                       "Reseat or replace its cable, and check the switch port's settings.");
}

static void run(struct check_pass *pass, struct check_result *result)
{
    size_t count = 0;
    blocks_each (struct link_block, wanted, pass->config, &link_kind) {
        judge(pass, result, wanted);
        count++;
    }
    site_summarize(result, count, "link", "links");
}

const struct check links_check = {
    .name = "links",
    .codes = CHECK_CODES(CODE_HARDWARE_LINK, CODE_HARDWARE_LINK_RATE),
    .run = run,

};
