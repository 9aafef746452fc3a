/* The route table, and its handlers. docs/openapi.yaml describes each route. */
#pragma once

#include "hub/http/request.h"

/* All routes. An empty row ends the table. */
extern const struct route routes[];

/* Makes a question about a job wait for reports that may be on their way. False once it has. */
bool wait_for_job_reports(struct request *request);

void serve_report(struct request *request);    /* POST /v1/report */
void serve_heartbeat(struct request *request); /* POST /v1/heartbeat */
void serve_answer(struct request *request);    /* POST /v1/answer */
void serve_status(struct request *request);    /* GET /v1/status */
void serve_node(struct request *request);      /* GET /v1/node */
void serve_history(struct request *request);   /* GET /v1/history */
void serve_cluster_report(struct request *request);
void serve_suspects(struct request *request);         /* GET /v1/suspects */
void serve_inventory(struct request *request);        /* GET /v1/inventory */
void serve_doctor(struct request *request);           /* GET /v1/doctor */
void serve_metrics(struct request *request);          /* GET /metrics */
void serve_key(struct request *request);              /* GET /v1/key */
void serve_page(struct request *request);             /* GET / */
void serve_web_token(struct request *request);        /* POST /v1/pass */
void serve_caller(struct request *request);           /* GET /v1/caller */
void serve_map(struct request *request);              /* GET /v1/map */
void serve_readings(struct request *request);         /* GET /v1/readings */
void serve_jobs(struct request *request);             /* GET /v1/jobs */
void serve_why(struct request *request);              /* GET /v1/why */
void serve_binding(struct request *request);          /* GET /v1/binding */
void serve_watch(struct request *request);            /* GET /v1/watch */
void serve_stacks(struct request *request);           /* GET /v1/stacks */
void serve_pending_messages(struct request *request); /* POST /v1/untold */
void serve_hunt(struct request *request);             /* POST /v1/hunt */
void serve_evidence(struct request *request);         /* GET /v1/evidence */
void serve_drain(struct request *request);            /* POST /v1/drain */
void serve_resume(struct request *request);           /* POST /v1/resume */
void serve_test(struct request *request);             /* POST /v1/test */
void serve_mute(struct request *request);             /* POST /v1/mute */

/* Starts the timer that stores the nodes' reports in batches. */
void ingest_open(void);

/* Frees it. */
void ingest_close(void);

/* Frees the cached metrics page. */
void metrics_close(void);
