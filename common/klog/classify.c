/* Matches a kernel log line against the rules.
 *
 * Many messages start with the name of a process, which its user chooses, and some go on with a
 * file's. Those are recognised first, and no other class is tried on them. */
#include "klog/classify.h"

#include <fnmatch.h>
#include <stdio.h>

#include "config/expected.h"
#include "klog/rules.h"

#define ESCAPED_BYTES 4 /* the kernel writes any odd byte as \xNN */
#define HEAD_BYTES 200  /* no rule's head is longer; this bounds the cost of a match */

/* The scheduler and the memory manager. */
static const struct log_rule core_rules[] = {
    {"", "Memory cgroup out of memory: Kill", "?(ed) process *", JOB_ERROR(CODE_KERNEL_JOB_OOM)},
    {"", "Out of memory: Kill", "?(ed) process *",
     .class = {CODE_KERNEL_OOM, SEVERITY_WARN, BLAME_NODE, .names_process = true}},
    {"", "INFO: task ", "* blocked for more than *",
     .class = {CODE_KERNEL_HUNG_TASK, SEVERITY_WARN, BLAME_UNKNOWN, .names_process = true}},
    {"?(NMI )?(watchdog: )", "BUG: soft lockup - CPU#", "*",
     .class = {CODE_KERNEL_LOCKUP, SEVERITY_WARN, BLAME_NODE, .names_process = true}},
    {"?(rcu: )", "INFO: rcu_", "+([a-z_]) ?(self-)detected ?(expedited )stall*",
     WARNING(CODE_KERNEL_LOCKUP)},
    {0},
};

static const struct log_rule *const tables[] = {core_rules, log_platform_rules, log_storage_rules,
                                                log_network_rules, log_gpu_rules};

const char *log_next_byte(const char *at)
{
    return at + (text_after(at, "\\x") && at[2] && at[3] ? ESCAPED_BYTES : 1);
}

/* What follows a process's name, if the message may start with one. */
static const char *after_name(const char *message)
{
    size_t bytes = 0;
    for (const char *at = message; *at && bytes++ <= PROCESS_NAME_BYTES; at = log_next_byte(at)) {
        size_t digits = *at == '['             ? strspn(at + 1, "0123456789")
                        : text_after(at, " (") ? strspn(at + 2, "0123456789")
                                               : 0;
        if ((digits && at[digits + (*at == '[' ? 1 : 2)] == (*at == '[' ? ']' : ')')) ||
            text_after(at, " invoked oom-killer") || text_after(at, ": page allocation "))
            return at;
    }
    return NULL;
}

/* What follows the rule's key if the message matches the rule, or else NULL. */
static const char *rule_match(const struct log_rule *rule, const char *message)
{
    const char *key = strstr(message, rule->key);
    if (!key || key - message >= HEAD_BYTES)
        return NULL;
    char head[HEAD_BYTES];
    snprintf(head, sizeof head, "%.*s", (int)(key - message), message);
    const char *tail = key + strlen(rule->key);
    return fnmatch(rule->head, head, FNM_EXTMATCH) == 0 &&
                   fnmatch(rule->tail, tail, FNM_EXTMATCH) == 0
               ? tail
               : NULL;
}

const struct log_rule *log_rule_find(const char *message)
{
    if (after_name(message))
        return NULL;
    for (size_t i = 0; i <= COUNT(tables); i++)
        for (const struct log_rule *rule = i < COUNT(tables) ? tables[i] : log_context_rules;
             rule->key; rule++)
            if (rule_match(rule, message))
                return rule;
    return NULL;
}

struct log_class log_class_of(struct rule_class rule)
{
    struct log_class class = {"", rule.severity, rule.blame, rule.after, rule.names_process};
    text_set(class.code, text_or(rule.code, ""));
    return class;
}

bool log_classify(const struct config *config, struct log_reader *reader, const char *message,
                  struct log_class *class)
{
    const char *rest = after_name(message);
    if (rest) {
        *class = log_class_of((struct rule_class){CODE_KERNEL_ALLOCATION, SEVERITY_WARN, BLAME_NODE,
                                                  .names_process = true});
        return text_after(rest, ": page allocation failure") && !strstr(message, "]: ");
    }
    blocks_each (struct log_class_block, own, config, &log_class_kind) {
        *class = (struct log_class){.severity = own->fatal ? SEVERITY_FAIL : SEVERITY_WARN,
                                    .blame = BLAME_NODE,
                                    .after = (int)min64(own->after, INT32_MAX)};
        snprintf(class->code, sizeof class->code, "kernel.%s", own->block.title);
        if (fnmatch(own->match, message, FNM_EXTMATCH) == 0)
            return !own->ignore;
    }
    for (size_t i = 0; i < COUNT(tables); i++) {
        for (const struct log_rule *rule = tables[i]; rule->key; rule++) {
            struct log_match match = {reader, message, rule_match(rule, message), class};
            if (!match.tail)
                continue;
            *class = log_class_of(rule->class);
            return (!rule->refine || rule->refine(&match)) && class->code[0];
        }
    }
    return false;
}
