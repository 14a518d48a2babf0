rule_files: [../../../packaging/monitoring/alerts.yml]
tests:
  - name: a healthy agent raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="node",instance="a"}', values: 1x60}
      - {series: 'hostkeel_heartbeat_timestamp_seconds{job="node",instance="a"}', values: 0+60x60}
      - {series: 'hostkeel_condition{instance="a",subject="mount:etcd",state="ok",reason="Ok"}', values: 1x60}
    promql_expr_test:
      - {expr: "count_over_time(ALERTS[1h])", eval_time: 1h, exp_samples: []}

  - name: a failure alerts after a minute, and clears
    interval: 1m
    input_series:
      - series: hostkeel_condition{instance="a",subject="mount:etcd",state="fail",reason="ReadOnly"}
        values: 1x4 stale
    alert_rule_test:
      - {alertname: HostkeelFailure, eval_time: 0m}
      - alertname: HostkeelFailure
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, subject: "mount:etcd", state: fail, reason: ReadOnly}
            exp_annotations:
              summary: "mount:etcd on a fails: ReadOnly"
              description: "`hostkeel status mount:etcd` on that host gives the cause and the next step."
      - {alertname: HostkeelFailure, eval_time: 6m}

  - name: a subject that goes from unknown to warn alerts after 30 minutes in all
    interval: 1m
    input_series:
      - series: hostkeel_condition{instance="a",subject="token:t",state="unknown",reason="CheckFailed"}
        values: 1x19 stale
      - series: hostkeel_condition{instance="a",subject="token:t",state="warn",reason="RefreshFailing"}
        values: _x20 1x20
    alert_rule_test:
      - {alertname: HostkeelDegraded, eval_time: 29m}
      - alertname: HostkeelDegraded
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, subject: "token:t"}
            exp_annotations:
              summary: token:t on a has not been ok for 30 minutes
              description: "`hostkeel status token:t` on that host gives the cause and the next step."

  - name: an agent is gone when its textfile or its endpoint says so, but not when its host is retired
    interval: 1m
    input_series:
      - {series: 'up{job="node",instance="textfile"}', values: 1x20}
      - {series: 'hostkeel_heartbeat_timestamp_seconds{job="node",instance="textfile"}', values: 0+60x5 300x15}
      - {series: 'up{job="hostkeel",instance="http"}', values: 1x5 0x15}
      - {series: 'hostkeel_heartbeat_timestamp_seconds{job="hostkeel",instance="http"}', values: 0+60x5 stale}
      - {series: 'up{job="hostkeel",instance="retired"}', values: 1x5 stale}
      - {series: 'hostkeel_heartbeat_timestamp_seconds{job="hostkeel",instance="retired"}', values: 0+60x5 stale}
    alert_rule_test:
      - {alertname: HostkeelGone, eval_time: 7m}
      - alertname: HostkeelGone
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: node, instance: textfile}
            exp_annotations:
              summary: hostkeel on textfile has stopped reporting
              description: Its tokens may run out. Read `systemctl status hostkeel` on that host.
          - exp_labels: {severity: critical, job: hostkeel, instance: http}
            exp_annotations:
              summary: hostkeel on http has stopped reporting
              description: Its tokens may run out. Read `systemctl status hostkeel` on that host.

  - name: metrics that never arrive alert
    interval: 1m
    input_series:
      - {series: 'up{job="node",instance="a"}', values: 1x20}
    alert_rule_test:
      - alertname: HostkeelAbsent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No host reports hostkeel's metrics
              description: Check [metrics] in hostkeel's config, and the scrape config.
