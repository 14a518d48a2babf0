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
          - exp_labels: {severity: warning, subject: "token:t"}
            exp_annotations:
              summary: token:t has not been ok for 30 minutes
              description: "`hostkeel status token:t` on a gives the cause and the next step."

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

  - name: a failure that three nodes see, one after the other, is one alert that names them
    interval: 1m
    input_series:
      - series: hostkeel_condition{job="j",instance="a",subject="route:pods",state="fail",reason="DeadGateway"}
        values: 1x60
      - series: hostkeel_condition{job="j",instance="b",subject="route:pods",state="fail",reason="DeadGateway"}
        values: _ 1x60
      - series: hostkeel_condition{job="j",instance="c",subject="route:pods",state="fail",reason="DeadGateway"}
        values: _ _ 1x60
    alert_rule_test:
      - alertname: HostkeelFailure
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, subject: "route:pods", state: fail, reason: DeadGateway}
            exp_annotations:
              summary: "route:pods fails: DeadGateway"
              description: "`hostkeel status route:pods` on a, b, c gives the cause and the next step."
      - {alertname: HostkeelDegraded, eval_time: 50m}

  - name: each cluster, and each host's disk, has its own alert
    interval: 1m
    input_series:
      - series: hostkeel_condition{job="j",cluster="x",instance="a",subject="backup:main",state="fail",reason="Stale"}
        values: 1x5
      - series: hostkeel_condition{job="j",cluster="x",instance="b",subject="backup:main",state="fail",reason="Stale"}
        values: 1x5
      - series: hostkeel_condition{job="j",cluster="y",instance="c",subject="backup:main",state="fail",reason="Stale"}
        values: 1x5
      - series: hostkeel_condition{job="j",instance="a",subject="mount:etcd",state="fail",reason="Full"}
        values: 1x5
      - series: hostkeel_condition{job="j",instance="b",subject="mount:etcd",state="fail",reason="Full"}
        values: 1x5
    promql_expr_test:
      - expr: &firing count by (alertname, cluster, instance, subject) (ALERTS{alertstate="firing", alertname!="HostkeelAbsent"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="HostkeelFailure",subject="backup:main",cluster="x"}', value: 1}
          - {labels: '{alertname="HostkeelFailure",subject="backup:main",cluster="y"}', value: 1}
          - {labels: '{alertname="HostkeelFailure",subject="mount:etcd",instance="a"}', value: 1}
          - {labels: '{alertname="HostkeelFailure",subject="mount:etcd",instance="b"}', value: 1}

  - name: what is planned, silenced, or follows from another subject raises nothing more
    interval: 1m
    input_series:
      - series: hostkeel_condition{job="j",instance="a",subject="etcd:events",state="warn",reason="Restarting"}
        values: 1x60
      - series: hostkeel_condition{job="j",instance="a",subject="backup:main",state="fail",reason="Stale"}
        values: 1x60
      - {series: 'hostkeel_silenced{job="j",instance="a",subject="backup:main"}', values: 1x60}
      - series: hostkeel_condition{job="j",instance="a",subject="cert:all",state="fail",reason="CertExpired"}
        values: 1x60
      - series: hostkeel_condition{job="j",instance="a",subject="etcd:main",state="fail",reason="CertExpired"}
        values: 1x60
      - series: hostkeel_condition{job="j",instance="b",subject="etcd:main",state="fail",reason="Unhealthy"}
        values: 1x60
      - series: hostkeel_condition{job="j",instance="b",subject="reach:apiserver",state="fail",reason="BadStatus"}
        values: 1x60
    promql_expr_test:
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="HostkeelFailure",subject="cert:all"}', value: 1}
          - {labels: '{alertname="HostkeelFailure",subject="etcd:main"}', value: 1}

  - name: a member that is down warns after five minutes, and a lost quorum is one new page
    interval: 1m
    input_series:
      - series: hostkeel_condition{job="j",instance="a",subject="etcd:main",state="warn",reason="MemberDown"}
        values: 1x9 stale
      - series: hostkeel_condition{job="j",instance="a",subject="etcd:main",state="fail",reason="Unhealthy"}
        values: _x10 1x9
      - series: hostkeel_condition{job="j",instance="b",subject="etcd:main",state="fail",reason="Unhealthy"}
        values: _x10 1x9
      - {series: 'hostkeel_etcd_voters{job="j",instance="a",subject="etcd:main"}', values: 3x20}
      - {series: 'hostkeel_etcd_voters_up{job="j",instance="a",subject="etcd:main"}', values: 2x9 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="HostkeelEtcdAtRisk",subject="etcd:main"}', value: 1}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="HostkeelEtcdQuorumLost",subject="etcd:main"}', value: 1}

  - name: a dead worker's route is one warning, and a certificate that ends soon another
    interval: 1m
    input_series:
      - series: hostkeel_condition{job="j",instance="a",subject="route:pods",state="warn",reason="DeadGateway"}
        values: 1x60
      - series: hostkeel_condition{job="j",instance="b",subject="route:pods",state="warn",reason="StaleRoute"}
        values: 1x60
      - series: hostkeel_condition{job="j",instance="a",subject="cert:all",state="warn",reason="CertExpiring"}
        values: 1x60
      - series: hostkeel_condition{job="j",instance="b",subject="cert:all",state="warn",reason="CertExpiring"}
        values: 1x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="HostkeelPodRoute",subject="route:pods"}', value: 1}
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="HostkeelPodRoute",subject="route:pods"}', value: 1}
          - {labels: '{alertname="HostkeelDegraded",subject="cert:all"}', value: 1}

  - name: a database that grows fast, and a subject that flaps, warn
    interval: 1m
    input_series:
      - {series: 'hostkeel_etcd_quota_bytes{job="j",instance="a",subject="etcd:main"}', values: 1000x60}
      - {series: 'hostkeel_etcd_size_bytes{job="j",instance="a",subject="etcd:main"}', values: 450+4x60}
      - {series: 'hostkeel_etcd_quota_bytes{job="j",instance="a",subject="etcd:events"}', values: 1000x60}
      - {series: 'hostkeel_etcd_size_bytes{job="j",instance="a",subject="etcd:events"}', values: 700x60}
      - {series: 'hostkeel_condition_changes_total{job="j",instance="a",subject="reach:lb"}', values: 0+1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="HostkeelEtcdFillingUp",subject="etcd:main"}', value: 1}
          - {labels: '{alertname="HostkeelFlapping",subject="reach:lb"}', value: 1}

  - name: a second fault of a subject alerts beside the first
    interval: 1m
    input_series:
      - series: hostkeel_condition{job="j",instance="a",subject="cert:all",state="fail",reason="CertExpired"}
        values: 1x60
      - series: hostkeel_fault{job="j",instance="a",subject="cert:all",state="fail",reason="CertExpired",key="one"}
        values: 1x60
      - series: hostkeel_fault{job="j",instance="a",subject="cert:all",state="fail",reason="CertExpired",key="two"}
        values: _x5 1x55
      - series: hostkeel_fault{job="j",instance="a",subject="cert:all",state="warn",reason="CertExpiring",key="three"}
        values: 1x60
      - series: hostkeel_fault{job="j",instance="a",subject="etcd:main",state="warn",reason="MemberDown",key="b"}
        values: 1x60
      - series: hostkeel_fault{job="j",instance="a",subject="etcd:main",state="warn",reason="NearQuota"}
        values: _x10 1x50
    alert_rule_test:
      - alertname: HostkeelFailure
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, subject: "cert:all", state: fail, reason: CertExpired, key: one}
            exp_annotations:
              summary: "cert:all fails: CertExpired (one)"
              description: "`hostkeel status cert:all` on a gives the cause and the next step."
    promql_expr_test:
      - expr: count by (alertname, reason, key) (ALERTS{alertstate="firing", alertname!="HostkeelAbsent"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="HostkeelFailure",reason="CertExpired",key="one"}', value: 1}
          - {labels: '{alertname="HostkeelFailure",reason="CertExpired",key="two"}', value: 1}
          - {labels: '{alertname="HostkeelDegraded",key="three"}', value: 1}
          - {labels: '{alertname="HostkeelEtcdAtRisk",reason="MemberDown",key="b"}', value: 1}
          - {labels: '{alertname="HostkeelEtcdAtRisk",reason="NearQuota"}', value: 1}

  - name: a program and the kernel alert for their host, a missing leader once, and a symptom not at all
    interval: 1m
    input_series:
      - series: hostkeel_fault{job="j",instance="a",subject="program:kubelet",state="fail",reason="NotRunning"}
        values: 1x60
      - series: hostkeel_fault{job="j",instance="a",subject="program:kube-scheduler",state="fail",reason="NoLeader"}
        values: 1x60
      - series: hostkeel_fault{job="j",instance="b",subject="program:kube-scheduler",state="fail",reason="NoLeader"}
        values: 1x60
      - series: hostkeel_fault{job="j",instance="b",subject="host:memory",state="warn",reason="LowMemory"}
        values: 1x60
      - series: hostkeel_fault{job="j",instance="b",subject="program:etcd",state="warn",reason="WontRestart"}
        values: 1x60
      - series: hostkeel_fault{job="j",instance="a",subject="reach:lb",state="fail",reason="Refused",caused_by="program:kubelet"}
        values: 1x60
    promql_expr_test:
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="HostkeelFailure",subject="program:kubelet",instance="a"}', value: 1}
          - {labels: '{alertname="HostkeelFailure",subject="program:kube-scheduler"}', value: 1}
          - {labels: '{alertname="HostkeelHostAtRisk",subject="host:memory",instance="b"}', value: 1}
          - {labels: '{alertname="HostkeelDegraded",subject="program:etcd",instance="b"}', value: 1}
