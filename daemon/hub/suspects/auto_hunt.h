/* Hunts among idle suspects, where the site has set hunt_dir. */
#pragma once

/* Schedules the next round. Call it at the start and after a change of the config. */
void auto_hunt_schedule(void);

/* Continues a round. Call it after each search for suspects. */
void auto_hunt_notice_suspects(void);

/* Cancels the round, and stops. */
void auto_hunt_close(void);
