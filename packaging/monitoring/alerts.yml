# Prometheus alert rules. They suit the textfile and the HTTP endpoint alike.
# Where one job scrapes several clusters, give each target a `cluster` label.
groups:
  - name: hostkeel
    rules:
      # Leaves out what is planned or silenced, and what only follows from another subject of the same host.
      # An agent that is not upgraded yet reports only the worst fault of a subject, as its condition.
      - record: instance:hostkeel_fault
        expr: |
          (
            hostkeel_fault{reason!="Restarting", caused_by=""}
            or (
              hostkeel_condition{state!="ok", reason!="Restarting"}
              unless on (cluster, job, instance, subject) hostkeel_fault
            )
          )
          unless on (cluster, job, instance, subject) hostkeel_silenced
          unless on (cluster, job, instance, subject, reason) (
            hostkeel_condition{subject=~"(etcd|reach):.*", reason=~"CertExpired|CertExpiring"}
            and on (cluster, job, instance, reason) hostkeel_condition{subject=~"cert:.*"}
          )
          unless on (cluster, job, instance, subject, reason) (
            hostkeel_condition{subject="reach:apiserver", reason="BadStatus"}
            and on (cluster, job, instance) hostkeel_condition{subject="etcd:main", reason="Unhealthy"}
          )

      # A disk, a file, a program, the kernel and the agent belong to one host. Any other fault is one series,
      # however many hosts see it.
      - record: cluster:hostkeel_fault
        expr: |
          instance:hostkeel_fault{subject=~"(mount|file|program|host|agent):.*", reason!="NoLeader"}
          or count by (cluster, job, subject, state, reason, key) (
            instance:hostkeel_fault{subject!~"(mount|file|program|host|agent):.*"}
            or instance:hostkeel_fault{reason="NoLeader"}
          )

      - record: cluster:hostkeel_etcd_without_quorum
        expr: |
          2 * max by (cluster, job, subject) (hostkeel_etcd_voters_up) <= max by (cluster, job, subject) (hostkeel_etcd_voters)
          and on (cluster, job, subject) cluster:hostkeel_fault{state="fail", reason="Unhealthy"}

      - alert: HostkeelFailure
        expr: |
          cluster:hostkeel_fault{state="fail"}
          unless (
            cluster:hostkeel_fault{reason="Unhealthy"}
            and on (cluster, job, subject) cluster:hostkeel_etcd_without_quorum
          )
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.subject }}{{ with $labels.instance }} on {{ . }}{{ end }} fails: {{ $labels.reason }}{{ with $labels.key }} ({{ . }}){{ end }}"
          description: &where-to-look >-
            `hostkeel status {{ $labels.subject }}` on
            {{ with $labels.instance }}that host{{ else }}
            {{- $selector := printf "{cluster=%q, job=%q, subject=%q}" $labels.cluster $labels.job $labels.subject }}
            {{- range $index, $fault := print "count by (instance) (instance:hostkeel_fault" $selector ")" | query | sortByLabel "instance" }}
            {{- if $index }}, {{ end }}{{ $fault.Labels.instance }}{{ end }}{{ end }}
            gives the cause and the next step.

      # An alert of its own, so that it pages even if one member had failed before.
      - alert: HostkeelEtcdQuorumLost
        expr: cluster:hostkeel_etcd_without_quorum
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.subject }} has lost its quorum"
          description: *where-to-look

      # The found sections make these warnings, since the control-plane nodes themselves are healthy.
      - alert: HostkeelPodRoute
        expr: |
          max by (cluster, job, subject) (
            cluster:hostkeel_fault{state="warn", reason=~"DeadGateway|LinkDown|StaleRoute|RouteMissing|TableDetached"}
          )
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.subject }}: the pods of some node cannot be reached"
          description: *where-to-look

      # Five minutes let a node reboot.
      - alert: HostkeelEtcdAtRisk
        expr: cluster:hostkeel_fault{reason=~"MemberDown|RolledBack|NearQuota|SlowDisk"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: &warns "{{ $labels.subject }}{{ with $labels.instance }} on {{ . }}{{ end }} warns: {{ $labels.reason }}"
          description: *where-to-look

      # These come minutes before the control plane suffers.
      - alert: HostkeelHostAtRisk
        expr: cluster:hostkeel_fault{reason=~"LowMemory|OomKilled|CpuStarved|NearLimit"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: *warns
          description: *where-to-look

      - alert: HostkeelEtcdFillingUp
        expr: |
          count by (cluster, job, subject) (
            predict_linear(hostkeel_etcd_size_bytes[1h], 4 * 3600) > hostkeel_etcd_quota_bytes
            and hostkeel_etcd_size_bytes > hostkeel_etcd_quota_bytes / 2
            unless on (cluster, job, instance, subject) hostkeel_silenced
          )
          unless on (cluster, job, subject) cluster:hostkeel_fault{reason=~"NearQuota|Alarm"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.subject }} will reach its quota within four hours"
          description: "Find what is writing so much: see the API server's `apiserver_storage_objects`."

      # Without state and reason, so that a subject which wanders between faults still alerts.
      - alert: HostkeelDegraded
        expr: |
          max without (state, reason) (
            cluster:hostkeel_fault
            unless on (cluster, job, instance, subject, reason, key)
              ALERTS{alertstate="firing", alertname=~"Hostkeel(Failure|EtcdAtRisk|HostAtRisk)"}
            unless on (cluster, job, subject) ALERTS{alertstate="firing", alertname=~"Hostkeel(EtcdQuorumLost|PodRoute)"}
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.subject }}{{ with $labels.instance }} on {{ . }}{{ end }} has not been ok for 30 minutes"
          description: *where-to-look

      # A fault that keeps coming and going may never last long enough for another alert.
      - alert: HostkeelFlapping
        expr: |
          max by (cluster, job, subject) (
            increase(hostkeel_condition_changes_total[1h]) > 12
            unless on (cluster, job, instance, subject) hostkeel_silenced
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.subject }} has changed more than 12 times in an hour"
          description: "`journalctl SUBJECT={{ $labels.subject }}` shows its changes."

      # A textfile outlives the agent, so its heartbeat grows old. An endpoint goes with the agent,
      # so its heartbeat vanishes. A host that has left service discovery has no `up`, and is let go.
      - alert: HostkeelGone
        expr: |
          time() - hostkeel_heartbeat_timestamp_seconds > 120
          or (
            max_over_time(hostkeel_heartbeat_timestamp_seconds[1d])
            unless on (job, instance) hostkeel_heartbeat_timestamp_seconds
            and on (job, instance) up
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "hostkeel on {{ $labels.instance }} has stopped reporting"
          description: "Its tokens may run out. Read `systemctl status hostkeel` on that host."

      - alert: HostkeelAbsent
        expr: absent(hostkeel_heartbeat_timestamp_seconds)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "No host reports hostkeel's metrics"
          description: "Check [metrics] in hostkeel's config, and the scrape config."
