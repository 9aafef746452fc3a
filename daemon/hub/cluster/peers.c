/* Compares each trait across the nodes of one kind, and describes the outliers. */
#include "hub/cluster/peers.h"

#include <stdio.h>

#include "finding/merge.h"
#include "procfs/ports.h"

#define MIN_PEERS 3

static const struct {
    const char *subject, *noun, *advice;
    bool of_gpus;
} trait_texts[INVENTORY_COUNT + 1] = {
    [INVENTORY_MEMORY] = {"memory", "memory", "Look for a DIMM that was switched off at boot."},
    [INVENTORY_CPUS] = {"cpus", "number of CPUs", "Look for offline CPUs, and at the SMT setting."},
    [INVENTORY_GPUS] = {"gpus", "number of GPUs",
                        "See lspci, and the kernel log for their driver."},
    [INVENTORY_PORTS] = {"ports", "number of active fabric ports",
                         "Check the cables and adapters."},
    [INVENTORY_PORT_RATE] = {"port-rate", "mean rate of the fabric ports",
                             "Find the slow port with ibstat, and reseat or replace its cable."},
    [INVENTORY_ETHERNET_RATE] = {"ethernet-rate", "rate of the fastest Ethernet link",
                                 "Check its cable and its switch port."},
    [INVENTORY_KERNEL] = {"kernel", "kernel"},
    [INVENTORY_MICROCODE] = {"microcode", "microcode"},
    [INVENTORY_FIRMWARE] = {"firmware", "system firmware"},
    [INVENTORY_ADAPTER_FIRMWARE] = {"adapter-firmware", "fabric adapters' firmware"},
    [INVENTORY_GPU_POWER_LIMIT] =
        {"gpu-power-limit", "lowest GPU power limit",
         "rollcall node shows each GPU's limit. A job or a Prolog may have lowered it.", true},
    [INVENTORY_GPU_LINK_WIDTH] =
        {"gpu-link-width", "narrowest GPU PCIe link",
         "rollcall node shows each GPU's width. Reseat that GPU or its riser.", true},
    [INVENTORY_GPU_DRIVER] = {"gpu-driver", "GPU driver", NULL, true},
    [INVENTORY_GPU_VBIOS] = {"gpu-vbios", "GPU VBIOS", NULL, true},
    [ODD_CLOCK] = {"clock", "clock", "Check its time service: munge refuses clocks minutes apart."},
};

static uint64_t hash_text(uint64_t hash, const char *text)
{
    text = text_or(text, "");
    return text_hash(hash, text, strlen(text) + 1);
}

void peer_read(struct peer *peer, const char *name, uint64_t build,
               const struct health_report *health)
{
    json_object *traits = health->traits;
    *peer = (struct peer){.name = name};
    peer->kind = hash_text(hash_text(build, health->cpu_model), json_text(traits, "product"));
    peer->gpu_model = hash_text(TEXT_HASH_START, json_text(traits, "gpu_model"));
    for (int trait = 0; trait < FIRST_VERSION; trait++)
        peer->values[trait] = json_number(traits, inventory_names[trait], -1);
    for (int trait = FIRST_VERSION; trait < INVENTORY_COUNT; trait++) {
        const char *version = peer->versions[trait] = json_text(traits, inventory_names[trait]);
        peer->values[trait] = version ? (int64_t)(hash_text(TEXT_HASH_START, version) >> 1) : -1;
    }
}

struct entry {
    uint64_t kind;
    int64_t value;
    struct peer *peer;
};

static int compare_entries(const void *a, const void *b)
{
    const struct entry *x = a, *y = b;
    if (x->kind != y->kind)
        return x->kind < y->kind ? -1 : 1;
    return (x->value > y->value) - (x->value < y->value);
}

static bool are_few(size_t some, size_t all)
{
    return some == 1 || some * 4 <= all;
}

static void mark(struct peer *peer, int trait, const struct peer *usual, bool odd)
{
    peer->usual[trait] = usual;
    *(odd ? &peer->odd : &peer->differs) |= 1U << trait;
}

/* `kind` has the nodes of one kind, by rising value, here and in compare_versions. */
static void compare_amounts(const struct entry *kind, size_t count, int trait)
{
    const struct entry *usual = &kind[count / 2];
    /* Firmware and kernels reserve a little more or less. One DIMM of 32 is over 3%. */
    int64_t least = usual->value - (trait == INVENTORY_MEMORY ? usual->value / 50 + 256 * MB : 0);
    size_t short_ones = 0;
    while (kind[short_ones].value < least)
        short_ones++;
    for (size_t i = 0; i < short_ones && are_few(short_ones, count); i++)
        mark(kind[i].peer, trait, usual->peer, true);
}

static void compare_versions(const struct entry *kind, size_t count, int trait)
{
    const struct entry *usual = kind;
    size_t most = 0;
    for (size_t i = 0, run = 0; i < count; i++) {
        run = i && kind[i].value == kind[i - 1].value ? run + 1 : 1;
        if (run > most) {
            most = run;
            usual = &kind[i];
        }
    }
    for (size_t i = 0; i < count; i++)
        if (kind[i].value != usual->value)
            mark(kind[i].peer, trait, usual->peer, are_few(count - most, count));
}

/* Against the median, so that a hub whose own clock is off does not blame every node. */
static void compare_clocks(const struct entry *all, size_t count)
{
    const struct entry *usual = &all[count / 2];
    for (size_t i = 0; i < count; i++)
        if (llabs(all[i].value - usual->value) > CLOCK_SLACK)
            mark(all[i].peer, ODD_CLOCK, usual->peer, true);
}

/* Sorts the peers that have this trait. 0 if they are all alike in it, as they mostly are. */
static size_t sort_by_trait(struct peer *peers, size_t count, int trait, struct entry *entries)
{
    size_t known = 0;
    bool varies = false;
    for (struct peer *peer = peers; peer < peers + count; peer++) {
        if (!peer->name || (trait != ODD_CLOCK && peer->values[trait] < 0))
            continue;
        uint64_t kind = peer->kind ^ (trait_texts[trait].of_gpus ? peer->gpu_model : 0);
        entries[known] = trait == ODD_CLOCK ? (struct entry){0, peer->clock_offset, peer}
                                            : (struct entry){kind, peer->values[trait], peer};
        varies |= entries[known++].value != entries->value;
    }
    if (varies)
        qsort(entries, known, sizeof *entries, compare_entries);
    return varies ? known : 0;
}

void peers_compare(struct peer *peers, size_t count)
{
    auto_free struct entry *entries = xcalloc(count, sizeof *entries);
    for (int trait = 0; trait <= ODD_CLOCK; trait++) {
        size_t known = sort_by_trait(peers, count, trait, entries);
        for (size_t first = 0, end = 0; first < known; first = end) {
            while (end < known && entries[end].kind == entries[first].kind)
                end++;
            if (end - first < MIN_PEERS)
                continue;
            if (trait == ODD_CLOCK)
                compare_clocks(entries, known);
            else if (trait < FIRST_VERSION)
                compare_amounts(&entries[first], end - first, trait);
            else
                compare_versions(&entries[first], end - first, trait);
        }
    }
}

static struct label value_text(const struct peer *peer, int trait)
{
    struct label label;
    if (trait == INVENTORY_MEMORY)
        return text_size(peer->values[trait]);
    if (trait == INVENTORY_PORT_RATE || trait == INVENTORY_ETHERNET_RATE)
        return port_rate_text(peer->values[trait]);
    if (trait < FIRST_VERSION)
        snprintf(label.text, sizeof label.text, "%s%lld%s",
                 trait == INVENTORY_GPU_LINK_WIDTH ? "x" : "", (long long)peer->values[trait],
                 trait == INVENTORY_GPU_POWER_LIMIT ? " W" : "");
    else
        text_set(label.text, peer->versions[trait]);
    return label;
}

static void describe(const struct peer *peer, int trait, struct findings *out)
{
    const struct peer *usual = peer->usual[trait];
    bool odd = peer->odd & 1U << trait;
    struct finding *finding =
        findings_add(out, CODE_NODE_ODD_ONE_OUT, odd ? SEVERITY_WARN : SEVERITY_INFO,
                     odd ? BLAME_NODE : BLAME_SITE, "%s", trait_texts[trait].noun);
    if (trait == ODD_CLOCK) {
        int64_t offset = peer->clock_offset - usual->clock_offset;
        finding_summarize(finding, "the clock is %s %s", text_duration(llabs(offset)).text,
                          offset > 0 ? "ahead" : "behind");
        finding_set_number(finding, "offset_ms", offset);
    } else {
        struct label own = value_text(peer, trait), theirs = value_text(usual, trait);
        finding_summarize(finding, "the %s is %s on most nodes of the same kind, but %s",
                          trait_texts[trait].noun, theirs.text, own.text);
        finding_set_text(finding, "value", own.text);
        finding_set_text(finding, "usual", theirs.text);
    }
    finding_advise(finding, "%s",
                   text_or(trait_texts[trait].advice,
                           "Bring them into line, unless an upgrade is under way."));
    finding_set_subject(finding, trait_texts[trait].subject);
}

void peers_describe(const struct peer *const *peers, size_t count, struct findings *out)
{
    for (int trait = 0; trait <= ODD_CLOCK; trait++) {
        struct merge merge = {0};
        for (size_t i = 0; i < count; i++) {
            auto_findings struct findings found = {0};
            if ((peers[i]->odd | peers[i]->differs) & 1U << trait)
                describe(peers[i], trait, &found);
            array_each (finding, &found)
                merge_add(&merge, peers[i]->name, finding);
        }
        merge_finish(&merge, 0, out);
    }
}
