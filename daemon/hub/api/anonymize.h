/* Makes a node's findings fit to leave the site. */
#pragma once

#include "finding/finding.h"

/* Appends a finding with the same code, severity and blame, and returns it. It has the summary only
 * if that is known to hold no user's text, and otherwise the code's meaning. */
struct finding *finding_anonymize(const struct finding *finding, struct findings *out);
