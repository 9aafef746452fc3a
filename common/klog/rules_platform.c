/* Kernel log rules for CPUs, memory and PCIe: machine checks, EDAC, AER, firmware-first error
 * records (APEI) and poisoned pages. */
#include "klog/rules.h"

/* The records of an earlier boot (BERT) have no number, and so match no rule. */
#define APEI "{" NUMBER "}\\[Hardware Error]:+( )"
#define AER DEVICE(WORD) "?(AER: )@(PCIe Bus Error: severity=|?(Multiple ))"
#define EDAC "EDAC MC" NUMBER ": " NUMBER
/* "EDAC MC0: 1 UE " fits in a process name, so what follows must be EDAC's too. */
#define EDAC_LOCATION "?([!: /[]* )on *"

/* The slot of the record whose number starts the message. */
static struct log_record *record_of(const struct log_match *match)
{
    unsigned long number = strtoul(match->message + 1, NULL, 10);
    struct log_record *record = &match->reader->records[number % COUNT(match->reader->records)];
    if (record->number != number)
        *record = (struct log_record){number, SECTION_NONE};
    return record;
}

/* "Error 0, type: SEVERITY" starts a section. One record may hold sections of several severities.
 */
static bool section_begin(struct log_match *match)
{
    record_of(match)->section = text_after(match->tail, "fatal")         ? SECTION_FATAL
                                : text_after(match->tail, "recoverable") ? SECTION_RECOVERABLE
                                : text_after(match->tail, "corrected")   ? SECTION_CORRECTED
                                                                         : SECTION_NONE;
    return false;
}

/* The rule's class is that of a recoverable section of this type. */
static bool section_classify(struct log_match *match)
{
    struct log_record *record = record_of(match);
    enum log_section section = record->section;
    record->section = SECTION_NONE;
    if (section == SECTION_CORRECTED)
        *match->class = log_class_of((struct rule_class)CORRECTED_CLASS);
    if (section == SECTION_FATAL)
        match->class->severity = SEVERITY_FAIL;
    return section != SECTION_NONE;
}

/* The tail is "for pfn N", "at pfn N" or "for page N". */
static bool injection_note(struct log_match *match)
{
    struct log_reader *reader = match->reader;
    const char *frame = strchr(strchr(match->tail, ' ') + 1, ' ');
    reader->injected[reader->injected_count++ % COUNT(reader->injected)] =
        strtoull(frame, NULL, 16);
    return false;
}

/* The kernel reports an injected poison in the same words as a real one. */
static bool poison_is_real(struct log_match *match)
{
    const struct log_reader *reader = match->reader;
    uint64_t frame = strtoull(strstr(match->message, "0x"), NULL, 16);
    for (size_t i = 0; i < reader->injected_count && i < COUNT(reader->injected); i++)
        if (reader->injected[i] == frame)
            return false;
    return true;
}

const struct log_rule log_platform_rules[] = {
    {"?(mce: )\\[Hardware Error]: CPU " NUMBER, ": Machine Check Exception", "*",
     FATAL(CODE_HARDWARE_MACHINE_CHECK)},
    {"", "Kernel panic - not syncing: Fatal ", "?(local )machine check*",
     FATAL(CODE_HARDWARE_MACHINE_CHECK)},
    {"", "mce: Uncorrected hardware memory error ", "*", FATAL(CODE_HARDWARE_MEMORY_ERROR)},
    {"", "mce: [Hardware Error]: Machine check events logged", "", CORRECTED},

    {EDAC, " UE ", EDAC_LOCATION, FATAL(CODE_HARDWARE_MEMORY_ERROR)},
    {EDAC, " CE ", EDAC_LOCATION, CORRECTED},
    {"EDAC " WORD " MC" NUMBER ": CPU " NUMBER, ": Machine Check Event", "*", CORRECTED},

    {AER, "Uncorrect", "@(ed|able) (Fatal)*", FATAL(CODE_HARDWARE_PCIE)},
    {AER, "Uncorrect", "@(ed|able) (Non-Fatal)*", WARNING(CODE_HARDWARE_PCIE)},
    {AER, "Correct", "@(ed|able)*", CORRECTED},

    {APEI "Error " NUMBER, ", type: ", "*", HARMLESS, section_begin},
    {APEI, "section_type: memory error", "*", FATAL(CODE_HARDWARE_MEMORY_ERROR), section_classify},
    {APEI, "section_type: PCIe error", "*", WARNING(CODE_HARDWARE_PCIE), section_classify},
    /* A program's access to a device can cause a recoverable processor error. If memory was the
     * cause, the kernel goes on to poison the page. */
    {APEI, "section_type: ", "*processor error", WARNING(CODE_HARDWARE_MACHINE_CHECK),
     section_classify},
    {APEI, "section_type: CXL", "*", WARNING(CODE_HARDWARE_PCIE), section_classify},
    {APEI, "section type: unknown", "*", WARNING(CODE_HARDWARE_MACHINE_CHECK), section_classify},

    /* "MCE: Killing ..." has no rule: userfaultfd lets any program cause it. */
    {"?(Memory failure: )", "Injecting memory failure ", "@(for|at) @(pfn|page) [0-9a-f]*",
     HARMLESS, injection_note},
    {"@(Memory failure:|MCE) 0x" HEX, ": recovery action for ", "*",
     FATAL(CODE_HARDWARE_MEMORY_ERROR), poison_is_real},
    {"MCE 0x" HEX ": +([A-Za-z ])", " page recovery: ", "@(Recovered|Delayed|Failed|Ignored)",
     FATAL(CODE_HARDWARE_MEMORY_ERROR), poison_is_real},
    {0},
};
