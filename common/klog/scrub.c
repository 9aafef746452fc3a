/* Only lines that match a built-in rule pass, since those fix where a user's text can be. A site's
 * classes do not count. As a second defence, a line ends before any word that introduces a process
 * or a path, in case a later kernel adds one to a known message. */
#include "klog/scrub.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "klog/rules.h"
#include "proto/hardware.h"

#define DIGITS "0123456789"
#define CUT_MARK " [...]"

const char *log_skip_xid_name(const char *field)
{
    const char *at = text_after(field, ", name="), *text = NULL;
    at = at ? at : field;
    for (size_t bytes = 0; *at && bytes <= PROCESS_NAME_BYTES; bytes++, at = log_next_byte(at))
        if (text_after(at, ", "))
            text = at;
    return text && *at ? text : ""; /* a line that ends so soon could be all name */
}

/* Skips ", pid=7, name=app" in an Xid. A stored finding's line may have only the name's end. */
static const char *skip_xid_process(const char *fields)
{
    return log_skip_xid_name(text_or(strstr(fields + 1, ", "), ""));
}

/* Appends the message without the process fields that NVIDIA's and Mellanox's drivers put first. */
static void drop_process_fields(const char *message, struct buf *out)
{
    const char *xid = text_after(message, "NVRM: Xid ") ? strstr(message, ", ") : NULL;
    const char *pid = text_after(message, "mlx") ? strstr(message, ":(pid ") : NULL;
    const char *pid_end = pid ? pid + strlen(":(pid ") : NULL;
    if (xid && text_after(xid, ", pid="))
        buf_printf(out, "%.*s%s", (int)(xid - message), message, skip_xid_process(xid));
    else if (pid && pid_end[strspn(pid_end, DIGITS)] == ')')
        buf_printf(out, "%.*s%s", (int)(pid - message), message, strchr(pid_end, ')') + 1);
    else
        buf_puts(out, message);
}

static bool introduces_user_text(const char *at)
{
    static const char *const words[] = {"process", "pid",  "comm",  "task",   "thread", "name",
                                        "uid",     "path", "jobid", "cgroup", "exe"};
    for (size_t i = 0; i < COUNT(words); i++)
        if (strncasecmp(at, words[i], strlen(words[i])) == 0 &&
            !isalpha((unsigned char)at[strlen(words[i])]))
            return true;
    return *at == '/' && (isalpha((unsigned char)at[1]) || at[1] == '.');
}

/* How much of a known line is certain to be the kernel's own. */
static size_t safe_length(const char *line, const struct log_rule *rule)
{
    size_t length = strlen(line);
    if (text_equal(rule->class.code, CODE_KERNEL_LOCKUP) && rule->class.names_process)
        length = strcspn(line, "[");
    else if (text_equal(rule->class.code, CODE_KERNEL_FILESYSTEM) && rule->class.names_process)
        length = strcspn(line, ")") + 1;
    else if (rule->class.names_process)
        return 0;
    for (size_t i = 1; i < length; i++)
        if (strchr(" ,:=(['\"", line[i - 1]) && introduces_user_text(line + i))
            return i;
    return length;
}

char *log_scrub(const char *message)
{
    const struct log_rule *rule = log_rule_find(message);
    if (!rule || text_equal(rule->class.code, CODE_KERNEL_JOB_OOM))
        return NULL;
    auto_buf struct buf line = {0};
    drop_process_fields(message, &line);
    size_t length = safe_length(buf_text(&line), rule);
    if (!length)
        return NULL;
    bool cut = length < line.length;
    while (cut && length && strchr(" ,:=(['\"", line.data[length - 1]))
        length--;
    auto_free char *kept = text_format("%.*s%s", (int)length, line.data, cut ? CUT_MARK : "");
    char clean[MAX_CAPTURED_LINE];
    text_set(clean, kept);
    return xstrdup(clean);
}
