# Alerts for Rollcall. List this file under rule_files in prometheus.yml, and name the scrape job
# "rollcall". See admin-guide.md in the manual.
groups:
  - name: rollcall
    rules:
      - alert: RollcallHubDown
        expr: up{job="rollcall"} == 0 or absent(up{job="rollcall"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Rollcall's hub is unreachable. Jobs run, but failing nodes are not drained.

      - alert: RollcallCannotDrain
        expr: >-
          rollcall_slurm_up == 0
          or rollcall_database_up == 0
          or sum without (code, severity) (rollcall_cluster_findings{code="drain.failed"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Rollcall's hub cannot drain or return nodes. Run rollcall doctor.

      - alert: RollcallDrainLimitReached
        expr: >-
          rollcall_cluster_findings{code="drain.limit"}
          and on (job, instance) rollcall_drain_mode{mode="on"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Rollcall has reached a drain limit, and failing nodes still take jobs.

      - alert: RollcallModuleFailing
        expr: rollcall_cluster_findings{code="module.failing"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Modules whose nodes fail together: {{ $value }}. Run rollcall status."

      - alert: RollcallSiteFault
        expr: rollcall_cluster_findings{severity="fail", code!~"drain.limit|module.failing"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.code }} is a site-wide fault, so no node is drained for it."

      - alert: RollcallFailingNodesInService
        expr: sum without (state) (rollcall_nodes{health="fail", state=~"serving|would-drain"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that fail their checks and still take jobs: {{ $value }}."

      - alert: RollcallNodesSilent
        expr: sum without (state) (rollcall_nodes{health="silent", state=~"serving|would-drain"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that take jobs but do not report: {{ $value }}. Run rollcall doctor."

      - alert: RollcallNodesWaitForAPerson
        expr: rollcall_cluster_findings{code=~"node.relapsing|node.unmended"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Drained nodes need an admin to resume them: {{ $labels.code }}."

      - alert: RollcallGpuNeedsRepair
        expr: >-
          rollcall_gpu_finding{severity="fail", repair="replace"}
          or rollcall_gpu_finding{severity="fail"} and rollcall_gpu_finding offset 2h
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} has {{ $labels.code }}. Run rollcall node {{ $labels.node }}."

      - alert: RollcallGpusSlowed
        expr: rollcall_gpus_slowed >= 8 and rollcall_gpus_slowed > rollcall_gpus / 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GPUs in hardware slowdown: {{ $value }}. Check the cooling and the power."

      - alert: RollcallBadConfig
        expr: rollcall_cluster_findings{code="hub.bad-config"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: rollcall.conf has an error, and the hub would fail to restart.

      - alert: RollcallNotificationsFail
        expr: >-
          rollcall_notifications_waiting > 0
          or sum without (outcome) (increase(rollcall_notifications_total{outcome="dropped"}[1h])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rollcall's notifications by {{ $labels.channel }} are not being delivered."
