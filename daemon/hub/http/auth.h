/* Who sent a request, and whether they may. The sender is known before any of the body is kept.
 *
 * A credential of munge or auth/slurm proves a user. A node token, which only root can get, proves
 * a node's daemon. A web token proves a user to the web page, and allows only reading.
 */
#pragma once

#include "hub/http/certificate.h"
#include "hub/http/request.h"

/* The matching route, or NULL; `path_known` then distinguishes a wrong method from a wrong path. */
const struct route *route_find(const struct route *routes, const char *method, const char *path,
                               bool *path_known);

/* Routes the request by its headers, and refuses it unless it is allowed. It may instead suspend
 * it to check a credential: call it again when it resumes. */
void auth_admit(struct request *request, const struct route *routes, const char *method,
                const char *path);

/* Refuses a complete request unless its credential was made for it and for this hub. */
void auth_check_signature(struct request *request, const char *method,
                          const struct certificate *certificate);

/* Suspends the request to decode its munge or auth/slurm credential, or refuses it. */
void auth_check_credential(struct request *request);

/* Refuses a link's login unless root made its decoded credential, for a link to this hub. */
void auth_check_login(struct request *request, const struct certificate *certificate);
