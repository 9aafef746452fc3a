openapi: 3.0.3
info:
  title: Rollcall hub
  version: "1"
  description: >-
    A released route keeps its meaning; ignore unknown members. Times and durations are
    milliseconds. `x-access` says who may call a route. api.md describes signing, and
    architecture.md the nodes' events and commands.
servers:
  - url: "https://{hub}:7411"
    variables: {hub: {default: head}}
security: [munge: []]

paths:
  /v1/status:
    get:
      summary: The health and state of each node
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - $ref: "#/components/parameters/of"
        - {name: fold, in: query, schema: {type: integer, enum: [1]}, description: Merge identical nodes into one item.}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/node:
    get:
      summary: One node's checks, readings and history
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - $ref: "#/components/parameters/name"
        - {name: check, in: query, schema: {type: integer, enum: [1]}, description: For admins. Runs the node's checks first.}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Node"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/history:
    get:
      summary: The latest actions, with their evidence
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - $ref: "#/components/parameters/of"
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 50}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/evidence:
    get:
      summary: What a vendor needs to know of up to 256 nodes, with no user's text
      x-access: admins
      security: [munge: []]
      parameters:
        - {name: of, in: query, required: true, schema: {type: string}, description: Nodes and modules.}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Evidence"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/suspects:
    get:
      summary: The nodes and modules where more jobs fail than chance allows
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - $ref: "#/components/parameters/of"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Suspects"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/inventory:
    get:
      summary: The nodes, grouped by kernel, firmware, driver and memory size
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - $ref: "#/components/parameters/of"
        - {name: fields, in: query, description: "As for rollcall inventory, separated by commas.", schema: {type: string}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Inventory"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/doctor:
    get:
      summary: The hub's data for rollcall doctor
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - {name: host, in: query, schema: {type: string}, description: The caller's host name.}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Doctor"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/why:
    get:
      summary: Why a job failed or is stuck
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - $ref: "#/components/parameters/job"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Why"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/binding:
    get:
      summary: Where a job's ranks and threads run
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - $ref: "#/components/parameters/job"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Binding"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/watch:
    get:
      summary: The state of each rank of a running job
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - $ref: "#/components/parameters/job"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Watch"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/stacks:
    get:
      summary: The merged stacks of a running job
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - $ref: "#/components/parameters/job"
        - {name: full, in: query, schema: {type: integer, enum: [1]}, description: Keeps the frames outside main and inside MPI.}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Stacks"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/untold:
    post:
      summary: The findings that a job's output has not shown yet. They then count as shown.
      x-access: users
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/UntoldRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Untold"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/hunt:
    post:
      summary: Records a hunt's result, or drains the nodes that it found
      x-access: users
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/HuntRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Hunted"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/drain:
    post:
      summary: Drains nodes until someone resumes them
      x-access: admins
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ActionRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/resume:
    post:
      summary: Returns nodes that Rollcall holds
      x-access: admins
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ActionRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/test:
    post:
      summary: Tests drained nodes and resumes those that pass. Ask again by id until done, or the test is given up.
      x-access: admins
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TestRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Tests"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/mute:
    post:
      summary: Stops a known fault from draining
      x-access: admins
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MuteRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/report:
    get:
      summary: What waits for a person, and what happened in a period
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - {name: since, in: query, description: "Milliseconds since 1970. By default, a day ago.", schema: {type: integer}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ClusterReport"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      summary: A node's events. The reply acknowledges that they are stored.
      x-access: nodes
      security: [munge: [], token: []]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Empty"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/heartbeat:
    post:
      summary: A node's heartbeat, held open until the hub has commands for it
      x-access: nodes
      security: [munge: [], token: []]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Heartbeat"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Orders"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/answer:
    post:
      summary: A node's reply to a command. Nothing is stored.
      x-access: nodes
      security: [munge: [], token: []]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Answer"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Empty"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/key:
    get:
      summary: The hub's TLS key, signed by munge or auth/slurm. Also served by plain HTTP, as /metrics is.
      x-access: anyone
      security: []
      responses:
        "200": {description: OK, content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /metrics:
    get:
      summary: Metrics for Prometheus, listed in api.md
      x-access: anyone
      security: []
      responses:
        "200": {description: OK, content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /:
    get:
      summary: The web page
      x-access: anyone
      security: []
      responses:
        "200": {description: OK, content: {text/html: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /web/{file}:
    get:
      summary: One of the page's files
      x-access: anyone
      security: []
      parameters:
        - {name: file, in: path, required: true, schema: {type: string}}
      responses:
        "200": {description: OK, content: {text/*: {schema: {type: string}}, image/svg+xml: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/pass:
    post:
      summary: Issues a read-only token with the caller's rights
      x-access: users
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/PassRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Pass"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/caller:
    get:
      summary: The caller's identity
      x-access: users
      security: [munge: [], pass: []]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Caller"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/map:
    get:
      summary: A compact status, by module
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - $ref: "#/components/parameters/of"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Map"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/readings:
    get:
      summary: A node's readings over time
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Trends"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/jobs:
    get:
      summary: The caller's latest jobs, or everyone's for an admin
      x-access: users
      security: [munge: [], pass: []]
      parameters:
        - {name: troubled, in: query, schema: {type: integer, enum: [1]}, description: Only jobs with a problem.}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Jobs"}}}}
        default: {$ref: "#/components/responses/Refusal"}

components:
  securitySchemes:
    munge: {type: apiKey, in: header, name: Authorization, description: "`Munge CREDENTIAL` or `Slurm CREDENTIAL`, valid for one request."}
    token: {type: http, scheme: bearer, description: "A node's token, from the `Rollcall-Token` header of a reply."}
    pass: {type: http, scheme: bearer, description: The web page's read-only token.}
  parameters:
    of: {name: of, in: query, schema: {type: string}, description: A hostlist of nodes and modules; all by default.}
    name: {name: name, in: query, required: true, schema: {type: string}, description: One node.}
    job:
      name: job
      in: query
      schema: {type: string, example: "123.0"}
      description: As Slurm prints it; the caller's latest by default. Only its owner and admins may ask.
  responses:
    Refusal:
      description: api.md lists the statuses.
      content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}
  schemas:
    Refusal:
      type: object
      required: [error]
      properties:
        error: {type: string}
    Empty: {type: object}
    Time: {type: integer, format: int64, description: Since 1970.}
    Hostlist: {type: string, example: "n[1-4,7]", description: As Slurm writes it; it may be empty.}
    Ranks: {type: string, pattern: "^[0-9,-]*$", example: "0-3,8"}
    Health: {type: string, enum: [ok, warn, fail, silent]}
    DrainMode: {type: string, enum: [dry-run, "on", "off"]}
    Readings: {type: object, additionalProperties: {type: integer}}
    Findings:
      type: array
      items:
        type: object
        required: [code, severity, blame, summary, advice, nodes, ranks, evidence]
        properties:
          code: {type: string, description: Listed in findings.md.}
          severity: {type: string, enum: [info, warn, fail]}
          blame: {type: string, enum: [job, node, module, site, unknown]}
          summary: {type: string}
          advice: {type: string, description: Lines separated by newlines.}
          nodes: {$ref: "#/components/schemas/Hostlist"}
          ranks: {$ref: "#/components/schemas/Ranks"}
          subject: {type: string, description: Distinguishes findings with the same code.}
          evidence: {type: object, additionalProperties: {oneOf: [{type: string}, {type: integer}]}}
    NodeState:
      type: object
      required: [name, module, health, codes, drained, down, absent, reason, would_drain, muted]
      properties:
        name: {type: string, description: "With `fold`, a hostlist."}
        module: {type: string, nullable: true, description: Null for a node in no module.}
        health: {$ref: "#/components/schemas/Health"}
        codes: {type: array, items: {type: string}}
        drained: {type: boolean}
        down: {type: boolean}
        absent: {type: boolean, description: "Powered down, booting or in maintenance. Its health is then `ok`, unless Rollcall holds it or it reports from maintenance."}
        reason: {type: string, nullable: true, description: "The reason in Slurm, whoever set it."}
        would_drain: {type: boolean, description: A dry run has drained it.}
        muted: {type: boolean}
        count: {type: integer, description: "With `fold`: how many nodes the item stands for."}
    Status:
      type: object
      required: [nodes, drain, findings]
      properties:
        nodes: {type: array, items: {$ref: "#/components/schemas/NodeState"}}
        drain: {$ref: "#/components/schemas/DrainMode"}
        findings: {$ref: "#/components/schemas/Findings"}
    Node:
      allOf:
        - {$ref: "#/components/schemas/NodeState"}
        - type: object
          required: [version, checks, readings, past, drain, findings]
          properties:
            version: {type: string, nullable: true, description: The version of rollcalld.}
            heard: {type: integer, format: int64, description: The time of its last report.}
            returns: {type: integer, format: int64, description: The time at which it returns if it keeps passing.}
            muted_until: {$ref: "#/components/schemas/Time"}
            checks:
              type: array
              items:
                type: object
                required: [name, status, detail]
                properties:
                  name: {type: string}
                  status: {type: string, enum: [skipped, ok, unknown, warn, fail, busy]}
                  detail: {type: string}
            readings: {$ref: "#/components/schemas/Readings"}
            past:
              type: array
              items:
                type: object
                required: [time, text, findings]
                properties:
                  time: {$ref: "#/components/schemas/Time"}
                  text: {type: string}
                  verb: {type: string, description: "Only of an action, as are the next three."}
                  dry_run: {type: boolean}
                  jobs: {$ref: "#/components/schemas/HitJobs"}
                  job_count: {type: integer}
                  findings: {$ref: "#/components/schemas/Findings"}
            drain: {$ref: "#/components/schemas/DrainMode"}
            findings: {$ref: "#/components/schemas/Findings"}
    HitJobs:
      type: array
      description: The first 100 of the `job_count` jobs that a drain's fault hit. Under `PrivateData=jobs` a user gets only their own.
      items:
        type: object
        required: [job, user, uid, nodes, code, time, affected]
        properties:
          job: {type: string, description: "`123`, or `123_4` for a task of an array."}
          user: {type: string}
          uid: {type: integer}
          nodes: {$ref: "#/components/schemas/Hostlist"}
          code: {type: string}
          time: {$ref: "#/components/schemas/Time"}
          affected: {type: boolean, description: False if only GPUs failed that the job did not hold.}
    Actions:
      type: array
      description: The oldest first.
      items:
        type: object
        required: [id, time, verb, nodes, code, reason, by, dry_run, outcome, error, evidence]
        properties:
          id: {type: integer}
          time: {$ref: "#/components/schemas/Time"}
          verb: {type: string, enum: [drain, relabel, return, resume, reboot, power-up, give-up, requeue, hunt, test, mute, unmute, taken-over, adopt, restore, outage, recovery]}
          nodes: {$ref: "#/components/schemas/Hostlist"}
          code: {type: string, nullable: true}
          reason: {type: string, nullable: true}
          by: {type: string, description: "`rollcall`, `slurm` or an admin's name."}
          dry_run: {type: boolean}
          outcome: {type: string, enum: [pending, done, skipped, failed]}
          error: {type: string, nullable: true, description: Why the action did not complete.}
          jobs: {$ref: "#/components/schemas/HitJobs"}
          job_count: {type: integer}
          evidence: {$ref: "#/components/schemas/Findings"}
    History:
      type: object
      required: [actions, findings]
      properties:
        actions: {$ref: "#/components/schemas/Actions"}
        findings: {$ref: "#/components/schemas/Findings"}
    Evidence:
      type: object
      required: [time, nodes, findings]
      properties:
        time: {type: integer}
        findings: {$ref: "#/components/schemas/Findings"}
        nodes:
          type: array
          items:
            type: object
            required: [name, parts, episodes, incidents, history]
            properties:
              name: {type: string}
              module: {type: string, nullable: true}
              state: {type: string, nullable: true}
              cpu: {type: string, nullable: true}
              version: {type: string, nullable: true}
              like: {type: string, nullable: true, description: An earlier node with the same codes; this one is shortened.}
              heard: {type: integer}
              versions: {type: object, additionalProperties: true}
              parts: {$ref: "#/components/schemas/HardwareParts"}
              readings: {$ref: "#/components/schemas/ComparedReadings"}
              earlier_drains: {type: integer}
              episodes:
                type: array
                items:
                  type: object
                  properties:
                    code: {type: string}
                    severity: {type: string}
                    summary: {type: string}
                    began: {type: integer}
                    cleared: {type: integer}
                    times: {type: integer}
              history:
                type: array
                items:
                  type: object
                  properties:
                    time: {type: integer}
                    verb: {type: string}
                    code: {type: string}
                    by: {type: string, enum: [rollcall, slurm, admin]}
                    dry_run: {type: boolean}
              incidents:
                type: array
                items:
                  type: object
                  properties:
                    time: {type: integer}
                    codes: {type: array, items: {type: string}}
                    versions: {type: object, additionalProperties: true}
                    readings: {$ref: "#/components/schemas/ComparedReadings"}
                    captured: {type: boolean}
                    capture:
                      type: object
                      properties:
                        health: {type: integer}
                        log_readable: {type: boolean}
                        withheld: {type: integer, description: Lines that may hold a user's text.}
                        dropped: {type: integer, description: Lines left out for length.}
                        memory_errors: {type: array, items: {type: string}}
                        parts: {$ref: "#/components/schemas/HardwareParts"}
                        lines:
                          type: array
                          items:
                            type: object
                            properties:
                              time: {type: integer}
                              text: {type: string}
                              fault: {type: boolean}
                              repeats: {type: integer}
    HardwareParts:
      type: array
      items:
        type: object
        properties:
          kind: {type: string}
          name: {type: string}
          address: {type: string}
          slot: {type: string}
          model: {type: string}
          serial: {type: string}
          id: {type: string}
          firmware: {type: string}
          missing_since: {type: integer}
    ComparedReadings:
      type: array
      items:
        type: object
        properties:
          name: {type: string}
          hour_before: {type: integer}
          before: {type: integer}
          after: {type: integer}
          now: {type: integer}
    Suspects:
      type: object
      required: [jobs, failed, findings]
      properties:
        jobs: {type: integer, description: "On record, in the whole cluster."}
        failed: {type: integer}
        findings: {$ref: "#/components/schemas/Findings"}
    ReportRows:
      type: array
      maxItems: 1000
      items:
        type: object
        required: [code, nodes, count]
        properties:
          code: {type: string, nullable: true, description: "Null in a mute of all findings."}
          nodes: {type: string, nullable: true}
          count: {type: integer, description: "Of nodes."}
          times: {type: integer, description: "In returned."}
          longest: {type: integer, description: "In returned: milliseconds."}
          until: {type: integer, description: "In mutes."}
          node_seconds: {type: integer, description: "In lost."}
          dry_run: {type: boolean}
    ClusterReport:
      type: object
      required: [since, until, drain, waiting, returned, returning, suspects, older_suspects, mutes, jobs,
                 job_count, requeued_count, lost, node_seconds, dry_run, findings]
      properties:
        since: {type: integer}
        until: {type: integer}
        drain: {type: string}
        waiting: {$ref: "#/components/schemas/Findings"}
        returned: {$ref: "#/components/schemas/ReportRows"}
        returning: {type: string, nullable: true}
        suspects: {$ref: "#/components/schemas/Findings"}
        older_suspects: {type: integer}
        mutes: {$ref: "#/components/schemas/ReportRows"}
        jobs:
          type: array
          maxItems: 10000
          items:
            type: object
            required: [job, user, nodes, code, time, requeued]
            properties:
              job: {type: string}
              user: {type: string}
              nodes: {type: string}
              code: {type: string}
              time: {type: integer}
              requeued: {type: boolean}
        job_count: {type: integer}
        requeued_count: {type: integer}
        lost: {$ref: "#/components/schemas/ReportRows"}
        node_seconds: {type: integer}
        dry_run:
          type: object
          required: [nodes, count, node_seconds, jobs, failed_jobs, jobs_since]
          properties:
            nodes: {type: string, nullable: true}
            count: {type: integer}
            node_seconds: {type: integer}
            jobs: {type: integer}
            failed_jobs: {type: integer}
            jobs_since: {type: integer}
        findings: {$ref: "#/components/schemas/Findings"}
    Inventory:
      type: object
      required: [fields, groups, findings]
      properties:
        fields: {type: array, items: {type: string}}
        groups:
          type: array
          description: The largest first; the nodes that never reported last.
          items:
            type: object
            required: [nodes, count, reported, values, changed, changes]
            properties:
              nodes: {type: string}
              count: {type: integer}
              reported: {type: boolean}
              values: {type: object, additionalProperties: {type: string, nullable: true}}
              changed: {type: integer, description: "The time of the latest change, or 0."}
              changes:
                type: array
                description: Each field's last change, for each value before it; the latest first.
                items:
                  type: object
                  required: [field, from, nodes, earliest, time]
                  properties:
                    field: {type: string}
                    from: {type: string}
                    nodes: {type: string}
                    earliest: {type: integer}
                    time: {type: integer}
        findings: {$ref: "#/components/schemas/Findings"}
    Doctor:
      type: object
      required: [version, host, uid, user, clock, drain, webhook_exposed, node, node_silent,
        private, node_count, findings]
      properties:
        version: {type: string}
        host: {type: string}
        uid: {type: integer}
        user: {type: string, description: The user that the hub runs as.}
        clock: {$ref: "#/components/schemas/Time"}
        drain: {$ref: "#/components/schemas/DrainMode"}
        webhook_exposed: {type: boolean, description: Any user can read its URL.}
        unused_blocks: {type: array, items: {type: string}, description: A message for each config block that applies to no node.}
        node: {type: string, nullable: true, description: The NodeName of the host asked about.}
        node_silent: {type: boolean}
        private: {type: boolean, description: "PrivateData hides nodes from the caller, so their lists are left out."}
        node_count: {type: integer}
        reporting_count: {type: integer}
        away_count: {type: integer, description: "Absent, or down and silent."}
        module_count: {type: integer}
        never_reported: {$ref: "#/components/schemas/Hostlist"}
        silent: {$ref: "#/components/schemas/Hostlist"}
        bad_config: {$ref: "#/components/schemas/Hostlist"}
        other_version: {$ref: "#/components/schemas/Hostlist"}
        in_no_module: {$ref: "#/components/schemas/Hostlist"}
        not_in_slurm: {$ref: "#/components/schemas/Hostlist"}
        clocks_off: {$ref: "#/components/schemas/Hostlist"}
        clocks_off_by: {type: integer}
        findings: {$ref: "#/components/schemas/Findings"}
    Why:
      type: object
      required: [job, user, step_count, steps, all_clear, conclusion, findings]
      properties:
        all_clear: {type: boolean, description: "There is no finding, and every step has completed or has all its ranks making MPI calls."}
        conclusion: {type: string, nullable: true, description: "With no finding, a sentence on what is known."}
        job: {type: string}
        user: {type: string}
        step_count: {type: integer, description: All of the job's steps. `steps` holds at most 32.}
        array:
          type: object
          description: Only for a whole job array.
          required: [started_count, troubled_count, troubled]
          properties:
            started_count: {type: integer}
            troubled_count: {type: integer}
            troubled: {type: string, description: "The indexes of the tasks with a failure or a warning, such as `2-6,8`."}
        steps:
          type: array
          items:
            type: object
            required: [id, restart, program, kind, state, ending, nodes, tasks, started, progress_watched,
              ruled_out]
            properties:
              id: {type: string}
              restart: {type: integer}
              program: {type: string, nullable: true}
              kind: {type: string, enum: [srun, script, mpirun], description: "The tasks of an mpirun step are its agents, not its ranks."}
              state: {type: string, enum: [running, completed, failed, killed]}
              ending: {type: string, nullable: true, description: How a `killed` step ended.}
              nodes: {type: string, nullable: true}
              tasks: {type: integer}
              started: {$ref: "#/components/schemas/Time"}
              progress_watched: {type: boolean, description: Its ranks have the tracker.}
              not_watched: {type: string, description: Why they do not.}
              activity:
                type: array
                description: A running step's processes that make no MPI call.
                items:
                  type: object
                  required: [state, duration, ranks, nodes, waits_in, summary]
                  properties:
                    state: {type: string, enum: [busy, idle, stopped, traced, blocked]}
                    duration: {type: integer}
                    ranks: {type: string, nullable: true}
                    nodes: {type: string}
                    waits_in: {type: string, nullable: true}
                    summary: {type: string}
              performance: {$ref: "#/components/schemas/Performance"}
              node_events: {type: array, items: {type: string}, description: Problems on the nodes of a running step without the tracker.}
              ruled_out: {type: array, items: {type: string}, description: What was checked and found healthy.}
        findings: {$ref: "#/components/schemas/Findings"}
    Performance:
      type: object
      description: Where a step's time and resources went. What was not measured is absent. Durations are in milliseconds.
      required: [lines]
      properties:
        lines: {type: array, items: {type: string}, description: The same as text.}
        waiting:
          type: object
          required: [library, duration, size, sampled_ranks, percent, median_percent, slowest, map, ranks_per_cell]
          properties:
            library: {type: string, enum: [MPI, NCCL]}
            duration: {type: integer}
            size: {type: integer, description: The ranks of the world.}
            sampled_ranks: {type: integer}
            percent: {type: integer, description: The mean share of their time that they waited.}
            median_percent: {type: integer}
            slowest:
              type: array
              description: Up to 3 ranks that waited clearly less than the median.
              items:
                type: object
                required: [rank, node, percent]
                properties:
                  rank: {type: integer}
                  node: {type: string}
                  percent: {type: integer}
            map: {type: string, description: "Up to 512 digits: the tenths of the time that a cell's least waiting rank waited, or `-`."}
            ranks_per_cell: {type: integer}
        cpus:
          type: object
          required: [duration, nodes, cores, percent, idle_cores]
          properties:
            duration: {type: integer}
            nodes: {type: integer, description: The nodes that were measured.}
            cores: {type: integer, description: Allocated on those nodes.}
            percent: {type: integer, description: CPU time as a share of those cores. Hardware threads can take it over 100.}
            idle_cores: {type: integer}
        gpus:
          type: object
          required: [requested, idle, idle_nodes]
          properties:
            requested: {type: integer}
            idle: {type: integer}
            idle_nodes: {$ref: "#/components/schemas/Hostlist"}
        memory:
          type: object
          description: Of the node with the highest peak.
          required: [node, peak_bytes]
          properties:
            node: {type: string}
            peak_bytes: {type: integer}
            requested_bytes: {type: integer, description: Absent if Slurm does not count memory.}
    Binding:
      type: object
      required: [job, steps, findings]
      properties:
        job: {type: string}
        steps:
          type: array
          items:
            type: object
            required: [id, program, layouts]
            properties:
              id: {type: string}
              program: {type: string, nullable: true}
              layouts:
                type: array
                items:
                  type: object
                  required: [nodes, rows]
                  properties:
                    nodes: {$ref: "#/components/schemas/Hostlist"}
                    rows:
                      type: array
                      items:
                        type: object
                        required: [ranks, cpus, map]
                        properties:
                          ranks: {$ref: "#/components/schemas/Ranks"}
                          cpus: {type: string}
                          map: {type: string}
                          gpus: {type: string, description: "The GPUs that each of these ranks works on, by their index on the node."}
                          threads: {type: integer, description: The most threads of any of these ranks.}
                          busy: {type: integer, description: The most busy threads.}
                          waited_percent: {type: integer, description: The largest share of time spent waiting for a CPU.}
                          script: {type: boolean, description: The row stands for processes outside any rank.}
        findings: {$ref: "#/components/schemas/Findings"}
    Watch:
      type: object
      required: [job, running, silent, worlds, findings]
      properties:
        job: {type: string}
        running: {type: boolean}
        silent: {$ref: "#/components/schemas/Hostlist"}
        refresh_after: {type: integer, description: "Seconds to wait before asking again, for a large job."}
        worlds:
          type: array
          items:
            type: object
            required: [name, step, tracked, size, states, groups]
            properties:
              name: {type: string}
              step: {type: string}
              tracked: {type: boolean}
              size: {type: integer}
              states: {type: string, description: A letter for each rank; see commands.md.}
              waiting: {type: string, description: "A digit for each rank: the tenths of about the last 30 s that it waited, or `-` if it was not sampled."}
              groups:
                type: array
                items:
                  type: object
                  required: [ranks, state, text]
                  properties:
                    ranks: {$ref: "#/components/schemas/Ranks"}
                    state: {type: string}
                    text: {type: string}
        findings: {$ref: "#/components/schemas/Findings"}
    Stacks:
      type: object
      required: [job, runs, odd_stacks, silent, troubles, findings]
      properties:
        job: {type: string}
        runs:
          type: array
          items:
            type: object
            required: [launcher, steps, program, nodes, ranks, count, cut, frames]
            properties:
              launcher: {type: string}
              steps: {type: array, items: {type: string}}
              program: {type: string}
              nodes: {$ref: "#/components/schemas/Hostlist"}
              ranks: {$ref: "#/components/schemas/Ranks"}
              count: {type: integer}
              cut: {type: boolean, description: The tree was too large.}
              frames:
                type: array
                description: Each caller before its callees.
                items:
                  type: object
                  required: [depth, function, ranks, count]
                  properties:
                    depth: {type: integer}
                    function: {type: string}
                    object: {type: string}
                    file: {type: string}
                    line: {type: integer}
                    ranks: {$ref: "#/components/schemas/Ranks"}
                    count: {type: integer}
        odd_stacks:
          type: array
          description: Up to 16 groups of ranks per run whose stacks differ from the majority, smallest first.
          items:
            type: object
            required: [step, ranks, count, nodes, in, others_in]
            properties:
              step: {type: string}
              ranks: {$ref: "#/components/schemas/Ranks"}
              count: {type: integer}
              nodes: {$ref: "#/components/schemas/Hostlist"}
              in: {type: string}
              others_in: {type: string}
        silent: {$ref: "#/components/schemas/Hostlist"}
        troubles:
          type: array
          description: Nodes that could not read all their ranks.
          items:
            type: object
            required: [nodes, error]
            properties:
              nodes: {$ref: "#/components/schemas/Hostlist"}
              error: {type: string}
        findings: {$ref: "#/components/schemas/Findings"}
    UntoldRequest:
      type: object
      required: [job]
      properties:
        job: {type: string}
        submitted: {type: integer, description: "The job's SLURM_ROLLCALL_SUBMITTED; an earlier job with its id is then ignored."}
        partition: {type: string, nullable: true}
        allocation: {type: string, nullable: true, description: Asks what is wrong with these nodes.}
        absent: {type: string, nullable: true, description: The ranks that have not started.}
        present: {type: string, nullable: true, description: The nodes whose tasks have started.}
        nodes: {type: string, nullable: true, description: All the step's nodes.}
        waited: {type: integer}
        nested: {type: string, nullable: true, description: "An srun inside this step is `blocked`, `waiting` or `started`."}
        srun: {type: string, nullable: true, description: "That srun, as HOST:PID."}
        holder: {type: string, nullable: true, description: The step that holds what it needs.}
        resource: {type: string, nullable: true, description: "The resource: CPUs, memory or GPUs."}
        report: {type: boolean, description: Asks for the step's performance too.}
    Untold:
      type: object
      required: [findings]
      properties:
        performance: {$ref: "#/components/schemas/Performance"}
        findings: {$ref: "#/components/schemas/Findings"}
    HuntRequest:
      type: object
      required: [findings]
      properties:
        findings: {$ref: "#/components/schemas/Findings"}
        drain: {type: boolean, description: For admins.}
    Hunted:
      type: object
      properties:
        actions: {$ref: "#/components/schemas/Actions"}
        findings: {$ref: "#/components/schemas/Findings"}
    ActionRequest:
      type: object
      required: [nodes]
      properties:
        nodes: {type: string, description: A hostlist of nodes and modules.}
        reason: {type: string, nullable: true}
    TestRequest:
      type: object
      properties:
        nodes: {type: string, nullable: true, description: A hostlist of nodes and modules.}
        reason: {type: string, nullable: true}
        id: {type: integer, description: Of an earlier reply; in place of nodes.}
        cancel: {type: boolean}
    Tests:
      type: object
      required: [id, done, tests, findings]
      properties:
        id: {type: integer}
        done: {type: boolean}
        program: {type: string, nullable: true}
        tests:
          type: array
          items:
            type: object
            required: [node, result]
            properties:
              node: {type: string}
              result: {type: string, enum: [running, passed, failed, untested, in-service]}
              step: {type: string}
              detail: {type: string, nullable: true}
        findings: {$ref: "#/components/schemas/Findings"}
    MuteRequest:
      type: object
      required: [nodes, for]
      properties:
        nodes: {type: string, description: A hostlist of nodes and modules.}
        for: {type: integer, minimum: 0, description: 0 ends the mute.}
        code: {type: string, nullable: true, description: A code or a family; all by default.}
    Report:
      type: object
      required: [node, events]
      properties:
        node: {type: string}
        backlog: {type: integer, description: How many events are still to come.}
        events: {type: array, maxItems: 256, items: {$ref: "#/components/schemas/Event"}}
    Event:
      type: object
      required: [type, stream, number]
      properties:
        type: {type: string}
        stream: {type: string, maxLength: 64}
        number: {type: integer, minimum: 1}
        time: {$ref: "#/components/schemas/Time"}
      additionalProperties: true
    Heartbeat:
      type: object
      required: [node]
      properties:
        node: {type: string}
        version: {type: string}
        wait: {type: integer, description: How long the hub may hold the request open.}
        clock: {$ref: "#/components/schemas/Time"}
        real_memory: {type: integer}
        health: {type: string, description: "Its latest health event, as STREAM-NUMBER."}
        readings: {$ref: "#/components/schemas/Readings"}
        gpu_table: {type: string, description: "Each GPU's readings, as NAME VALUE VALUE...; for each name."}
        config_error: {type: string}
    Orders:
      type: object
      properties:
        orders: {type: array, items: {type: object, required: [type], properties: {type: {type: string}}, additionalProperties: true}}
    Answer:
      type: object
      required: [node, request]
      properties:
        node: {type: string}
        request: {type: integer, description: The command's request number.}
      additionalProperties: true
    PassRequest:
      type: object
      required: [for]
      properties:
        for: {type: integer, minimum: 1000, maximum: 43200000}
    Pass:
      type: object
      required: [pass, user, expires]
      properties:
        fingerprint: {type: string, description: The SHA-256 of the hub's certificate.}
        site_certificate: {type: boolean, description: False if the hub generated the certificate.}
        pass: {type: string}
        user: {type: string}
        expires: {$ref: "#/components/schemas/Time"}
    Caller:
      type: object
      required: [user, admin, version]
      properties:
        user: {type: string}
        admin: {type: boolean}
        version: {type: string, description: The hub's version.}
    Map:
      type: object
      required: [modules, again, drain, findings]
      properties:
        modules:
          type: array
          items:
            type: object
            required: [name, above, runs]
            properties:
              name: {type: string, nullable: true, description: Null for the nodes in no module.}
              above: {type: string, nullable: true, description: The chassis or switch that holds it.}
              runs:
                type: array
                description: Adjacent nodes in the same state.
                items:
                  type: object
                  required: [nodes, health, state, why]
                  properties:
                    nodes: {type: array, items: {type: string}}
                    health: {$ref: "#/components/schemas/Health"}
                    state: {type: string, enum: [serving, drained, down, absent, would-drain]}
                    why: {type: string}
        again: {type: integer, description: How long to wait before the next request.}
        drain: {$ref: "#/components/schemas/DrainMode"}
        findings: {$ref: "#/components/schemas/Findings"}
    Trends:
      type: object
      required: [now, readings]
      properties:
        now: {$ref: "#/components/schemas/Time"}
        readings:
          type: array
          items:
            type: object
            required: [name, until, points]
            properties:
              name: {type: string}
              until: {$ref: "#/components/schemas/Time"}
              points: {type: array, items: {type: array, items: {type: integer}}, description: "Each is [time, low, high], or [time] for a gap, and lasts until the next."}
    Jobs:
      type: object
      required: [jobs]
      properties:
        jobs:
          type: array
          items:
            type: object
            required: [job, user, started, troubled]
            properties:
              job: {type: integer}
              user: {type: string}
              started: {$ref: "#/components/schemas/Time"}
              troubled: {type: boolean}
              program: {type: string}
              nodes: {type: string}
