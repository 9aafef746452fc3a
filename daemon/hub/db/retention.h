/* Keeps the database within `keep` and `database_max`. */
#pragma once

/* Starts deleting old rows in the background. */
void retention_open(void);

/* Stops it. */
void retention_close(void);
