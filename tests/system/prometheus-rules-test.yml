# For promtool test rules.
rule_files: [../../etc/prometheus-rules.yml]
tests:
  - name: a healthy cluster, a short restart and a dry run's limit raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="rollcall"}', values: 1x20 0 1x40}
      - {series: 'rollcall_slurm_up{job="rollcall"}', values: 1x20 0 0 1x40}
      - {series: 'rollcall_database_up{job="rollcall"}', values: 1x60}
      - {series: 'rollcall_nodes{job="rollcall",health="fail",state="drained"}', values: 4x60}
      - {series: 'rollcall_nodes{job="rollcall",health="fail",state="serving"}', values: 0x60}
      - {series: 'rollcall_nodes{job="rollcall",health="silent",state="down"}', values: 2x60}
      - {series: 'rollcall_notifications_waiting{job="rollcall"}', values: 0x20 1 0x40}
      - {series: 'rollcall_gpus{job="rollcall"}', values: 800x60}
      - {series: 'rollcall_gpus_slowed{job="rollcall"}', values: 8x60}
      - {series: 'rollcall_gpu_finding{node="n1",severity="fail",repair="reboot"}', values: 1x30 stale}
      - {series: 'rollcall_drain_mode{job="rollcall",mode="on"}', values: 0x60}
      - series: 'rollcall_cluster_findings{job="rollcall",code="drain.limit",severity="fail"}'
        values: 1x60
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []

  - name: a hub that does not answer
    interval: 1m
    input_series:
      - {series: 'up{job="rollcall"}', values: 1 1 0x10}
    alert_rule_test: &down
      - alertname: RollcallHubDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: rollcall, severity: critical}
            exp_annotations:
              summary: Rollcall's hub is unreachable. Jobs run, but failing nodes are not drained.

  - name: a hub that is not scraped at all
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x10}
    alert_rule_test: *down

  - name: each trouble raises its own alert
    interval: 1m
    input_series:
      - {series: 'up{job="rollcall"}', values: 1x30}
      - {series: 'rollcall_slurm_up{instance="a"}', values: 0x30}
      - {series: 'rollcall_database_up{instance="a"}', values: 0x30}
      - {series: 'rollcall_database_up{instance="b"}', values: 0x30}
      - {series: 'rollcall_cluster_findings{instance="c",code="drain.failed",severity="warn"}', values: 1x30}
      - {series: 'rollcall_drain_mode{mode="on"}', values: 1x30}
      - {series: 'rollcall_cluster_findings{code="drain.limit",severity="fail"}', values: 1x30}
      - {series: 'rollcall_cluster_findings{code="module.failing",severity="fail"}', values: 2x30}
      - {series: 'rollcall_cluster_findings{code="fabric.link",severity="fail"}', values: 1x30}
      - {series: 'rollcall_cluster_findings{code="node.relapsing",severity="warn"}', values: 1x30}
      - {series: 'rollcall_cluster_findings{code="hub.bad-config",severity="warn"}', values: 1x30}
      - {series: 'rollcall_nodes{health="fail",state="would-drain"}', values: 3x30}
      - {series: 'rollcall_nodes{health="silent",state="serving"}', values: 1x30}
      - {series: 'rollcall_gpus', values: 80x30}
      - {series: 'rollcall_gpus_slowed', values: 8x30}
      - {series: 'rollcall_gpu_finding{node="n1",severity="fail",repair="replace"}', values: 1x30}
      - {series: 'rollcall_notifications_waiting{channel="webhook"}', values: 1x30}
      - {series: 'rollcall_notifications_total{channel="command",outcome="dropped"}', values: 0 0 1x28}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="RollcallCannotDrain"}', value: 3}
          - {labels: '{alertname="RollcallDrainLimitReached"}', value: 1}
          - {labels: '{alertname="RollcallModuleFailing"}', value: 1}
          - {labels: '{alertname="RollcallSiteFault"}', value: 1}
          - {labels: '{alertname="RollcallFailingNodesInService"}', value: 1}
          - {labels: '{alertname="RollcallNodesSilent"}', value: 1}
          - {labels: '{alertname="RollcallNodesWaitForAPerson"}', value: 1}
          - {labels: '{alertname="RollcallGpuNeedsRepair"}', value: 1}
          - {labels: '{alertname="RollcallGpusSlowed"}', value: 1}
          - {labels: '{alertname="RollcallBadConfig"}', value: 1}
          - {labels: '{alertname="RollcallNotificationsFail"}', value: 2}
