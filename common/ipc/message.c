#include "ipc/message.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/text.h"

void fields_put(struct buf *fields, const char *name, const char *value)
{
    if (!value)
        return;
    buf_puts(fields, name);
    buf_puts(fields, "=");
    buf_add(fields, value, strlen(value) + 1);
}

void fields_put_number(struct buf *fields, const char *name, int64_t number)
{
    char value[24];
    snprintf(value, sizeof value, "%" PRId64, number);
    fields_put(fields, name, value);
}

/* "finding" opens a finding, and the "f." fields up to the next one belong to it. */
void fields_put_findings(struct buf *fields, const struct findings *findings)
{
    array_each (finding, findings) {
        fields_put(fields, "finding", finding->code);
        fields_put(fields, "f.severity", severity_names[finding->severity]);
        fields_put(fields, "f.blame", blame_names[finding->blame]);
        fields_put(fields, "f.subject", finding->subject);
        fields_put(fields, "f.summary", finding->summary);
        fields_put(fields, "f.advice", finding->advice);
        fields_put(fields, "f.ranks", finding->ranks);
        array_each (evidence, &finding->evidence) {
            fields_put(fields, "f.evidence", evidence->name);
            if (evidence->text)
                fields_put(fields, "f.text", evidence->text);
            else
                fields_put_number(fields, "f.number", evidence->number);
        }
    }
}

void message_write(struct buf *out, enum message_type type, const struct buf *fields)
{
    struct message_header header = {MESSAGE_VERSION, type, (uint32_t)fields->length};
    out->failed |= fields->failed;
    buf_add(out, &header, sizeof header);
    buf_add(out, fields->data, fields->length);
}

int message_parse(const char *bytes, size_t length, size_t limit, struct message *message)
{
    struct message_header header;
    if (length < sizeof header)
        return 0;
    memcpy(&header, bytes, sizeof header);
    if (header.version != MESSAGE_VERSION)
        return -EPROTO;
    if (header.length > limit)
        return -EMSGSIZE;
    size_t size = sizeof header + header.length;
    if (length < size)
        return 0;
    if (header.length && bytes[size - 1] != '\0')
        return -EBADMSG;
    *message = (struct message){header.type, bytes + sizeof header, header.length};
    return (int)size;
}

const char *field_value(const char *field, const char *name)
{
    /* Comparing the first letter rejects most of an environment without a call. */
    return field && *field == *name ? text_after(text_after(field, name), "=") : NULL;
}

const char *message_text(const struct message *message, const char *name)
{
    message_each (field, message)
        if (field_value(field, name))
            return field_value(field, name);
    return NULL;
}

int64_t message_number(const struct message *message, const char *name, int64_t otherwise)
{
    int64_t number;
    return text_parse_number(message_text(message, name), &number) < 0 ? otherwise
                                                                       : min64(number, MAX_NUMBER);
}

static void read_field(struct finding *finding, const char *field, const char *evidence)
{
    const char *value;
    if ((value = field_value(field, "f.severity"))) {
        finding->severity = max64(text_choose(value, severity_names, COUNT(severity_names)), 0);
    } else if ((value = field_value(field, "f.blame"))) {
        finding->blame = max64(text_choose(value, blame_names, COUNT(blame_names)), 0);
    } else if ((value = field_value(field, "f.subject"))) {
        finding_set_subject(finding, value);
    } else if ((value = field_value(field, "f.summary"))) {
        finding_summarize(finding, "%s", value);
    } else if ((value = field_value(field, "f.advice"))) {
        finding_advise_lines(finding, value);
    } else if ((value = field_value(field, "f.ranks"))) {
        auto_ranges struct ranges ranks = {0};
        ranges_parse(&ranks, value);
        finding_set_ranks(finding, &ranks);
    } else if (evidence && (value = field_value(field, "f.text"))) {
        finding_set_text(finding, evidence, value);
    } else if (evidence && (value = field_value(field, "f.number"))) {
        finding_set_number(finding, evidence, strtoll(value, NULL, 10));
    }
}

void message_findings(const struct message *message, size_t limit, struct findings *findings)
{
    struct finding *finding = NULL;
    const char *evidence = NULL;
    size_t count = findings->count;
    unsigned failures = alloc_failures();
    message_each (field, message) {
        const char *code = field_value(field, "finding");
        if (code && limit-- == 0)
            break;
        if (code)
            finding = findings_add(findings, code, SEVERITY_INFO, BLAME_UNKNOWN, "%s", code);
        else if (field_value(field, "f.evidence"))
            evidence = field_value(field, "f.evidence");
        else if (finding)
            read_field(finding, field, evidence);
    }
    /* A finding that has lost a field, such as its certainty, would be wrong. */
    while (alloc_failures() != failures && findings->count > count)
        findings_remove(findings, findings->count - 1);
}

void socket_address(struct sockaddr_un *address, const char *path, const char *suffix)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path, sizeof address->sun_path, "%s%s", path, suffix);
}
