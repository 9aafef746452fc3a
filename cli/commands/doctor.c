/* rollcall doctor. The checks are in cli/doctor/. */
#include "cli/doctor/doctor.h"
#include "cli/commands/commands.h"

static void show(const struct invocation *call)
{
    show_checks(call->result, stdout);
}

const struct command doctor_command = {
    "doctor",
    "",
    "Is Rollcall itself installed and wired correctly? Says how to fix what is not.",
    "It looks at this machine, and at the cluster through the hub. It changes nothing.\n"
    "\n"
    "Examples:\n"
    "  rollcall doctor\n"
    "  srun -w n3 rollcall doctor\n",
    .run = doctor_run,
    .show = show,
};
