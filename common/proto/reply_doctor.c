#include "proto/reply_doctor.h"

/* clang-format off */
static const struct schema doctor_nodes_schema = SCHEMA(struct doctor_nodes,
    {MEMBER(doctor_nodes, TEXT, never_reported)},
    {MEMBER(doctor_nodes, TEXT, silent)},
    {MEMBER(doctor_nodes, TEXT, bad_config)},
    {MEMBER(doctor_nodes, TEXT, other_version)},
    {MEMBER(doctor_nodes, TEXT, clocks_off)},
    {MEMBER(doctor_nodes, TEXT, in_no_module)},
    {MEMBER(doctor_nodes, TEXT, not_in_slurm)},
    {MEMBER(doctor_nodes, NUMBER, clocks_off_by)},
    {MEMBER(doctor_nodes, NUMBER, reporting_count)},
    {MEMBER(doctor_nodes, NUMBER, away_count)},
    {MEMBER(doctor_nodes, NUMBER, module_count)},
    {MEMBER(doctor_nodes, NAMES, unused_blocks)});

const struct schema doctor_reply_schema = SCHEMA(struct doctor_reply,
    {MEMBER(doctor_reply, TEXT, version)},
    {MEMBER(doctor_reply, TEXT, host)},
    {MEMBER(doctor_reply, NUMBER, uid), .default_value = -1},
    {MEMBER(doctor_reply, TEXT, user)},
    {MEMBER(doctor_reply, NUMBER, clock)},
    {MEMBER(doctor_reply, TEXT, drain)},
    {MEMBER(doctor_reply, FLAG, webhook_exposed)},
    {MEMBER(doctor_reply, TEXT, node)},
    {MEMBER(doctor_reply, FLAG, node_silent)},
    {MEMBER(doctor_reply, FLAG, private)},
    {MEMBER(doctor_reply, NUMBER, node_count)},
    {FIELD(NULL, STRUCT, struct doctor_reply, nodes),
     .schema = &doctor_nodes_schema, .omit_default = true},
    {MEMBER(doctor_reply, FINDINGS, findings)});
/* clang-format on */
