/* What the files of http/ share. */
#pragma once

#include "hub/http/server.h"

#define IDLE_SECONDS 5

extern int64_t http_clients, http_max_connections, http_unheard;
void http_run(void);
void http_add_connection(int fd, bool encrypted, const void *address, socklen_t length);
int64_t request_age(const struct request *request);
int64_t socket_age(int fd);
const struct route *route_find(const struct route *routes, const char *method, const char *path,
                               bool *path_known);
void http_prepare(void);
void http_unprepare(void);
int access_open(void);
void access_admit(struct request *request, const struct route *routes, const char *method,
                  const char *path);
void access_confirm(struct request *request, const char *method);
char *access_node_token(const struct request *request);
int lobby_open(uint16_t port);
void lobby_close(void);
struct visitor *visitor_arrive(int fd);
void visitor_heard(struct visitor *visitor);
void visitor_rest(struct visitor *visitor, bool resting);
int64_t doorman_room(void);
bool doorman_is_busy(void);
void visitor_leave(struct visitor *visitor);
void share_enter(struct request *request);
void share_charge(struct request *request, int64_t cpu, int64_t bytes);
void share_leave(struct request *request);
void doorman_close(void);
