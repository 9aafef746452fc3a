/* The state machine of a node's test. */
#include "hub/policy/retest.h"

#include "health/checks/list.h"

static void conclude(struct retest *test, enum retest_result result, const char *detail,
                     bool keep_out)
{
    test->result = result;
    text_set(test->detail, detail);
    test->step = keep_out && !test->dry_run ? STEP_KEEP_OUT : STEP_SETTLE;
}

void retest_advance(struct retest *test, enum retest_result result, const char *detail)
{
    if (test->step >= STEP_KEEP_OUT) {
        if (result == RETEST_PASSED && test->step < STEP_DONE)
            test->step++;
    } else if (result != RETEST_PASSED) {
        conclude(test, result == RETEST_FAILED ? RETEST_FAILED : RETEST_UNTESTED, detail,
                 test->step > STEP_INSPECT);
    } else if (test->step == STEP_CHECK && test->dry_run) {
        conclude(test, RETEST_UNTESTED,
                 "it passes its checks, but a dry run starts no job and resumes nothing", false);
    } else if (test->step == STEP_RELEASE) {
        conclude(test, RETEST_PASSED, "", false);
    } else {
        test->step++;
    }
}

bool retest_abort(struct retest *test, const char *why)
{
    if (test->step >= STEP_RELEASE)
        return false;
    conclude(test, RETEST_UNTESTED, why, true);
    return true;
}

const struct finding *retest_failed_check(const struct retest *test, const struct node *node,
                                          int64_t now)
{
    const struct check *held_by = check_for_code(node->hold.code);
    const struct finding *unknown = NULL;
    array_each (finding, &node->findings) {
        if (node_suffers(node, finding, now) &&
            !(test->dry_run && finding_is_logged_fault(finding)))
            return finding;
        if (held_by && text_equal(finding->code, CODE_CHECK_UNKNOWN) &&
            text_equal(finding->subject, held_by->name))
            unknown = finding;
    }
    return unknown;
}

const char *retest_new_code(const struct retest *test, const struct hold *hold)
{
    if (hold->kind == HOLD_NONE || hold->dry_run || text_equal(hold->code, CODE_ADMIN_DRAIN))
        return NULL;
    if (test->result == RETEST_FAILED)
        return CODE_NODE_TEST_FAILED;
    return hold->kind == HOLD_ADMIN ? NULL : CODE_NODE_UNTESTED;
}
