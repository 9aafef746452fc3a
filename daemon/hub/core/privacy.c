#include "hub/core/privacy.h"

#include "base/user.h"
#include "finding/codes.h"
#include "hub/core/service.h"

bool is_admin(uid_t uid)
{
    const struct config *config = hub_config();
    return uid == 0 || user_in_list(config->hub_user, uid) || user_in_list(config->admins, uid);
}

void findings_redact(struct findings *findings, uid_t reader)
{
    array_each (finding, findings) {
        const struct evidence *owner = finding_evidence(finding, "uid");
        if (!owner || owner->number == reader || is_admin(reader))
            continue;
        finding_summarize(finding, "%s%s%s", code_find(finding->code)->meaning,
                          text_or(finding->nodes, NULL) ? ", on " : "",
                          text_or(finding->nodes, ""));
        text_replace(&finding->advice, NULL);
        text_replace(&finding->subject, NULL);
        finding_clear_evidence(finding);
    }
}
