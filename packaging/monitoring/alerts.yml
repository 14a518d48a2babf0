# Prometheus alert rules. They suit the textfile and the HTTP endpoint alike.
groups:
  - name: hostkeel
    rules:
      - alert: HostkeelFailure
        expr: hostkeel_condition{state="fail"} == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.subject }} on {{ $labels.instance }} fails: {{ $labels.reason }}"
          description: "`hostkeel status {{ $labels.subject }}` on that host gives the cause and the next step."

      # Without state and reason, so that a subject which wanders between faults still alerts.
      - alert: HostkeelDegraded
        expr: max without (state, reason) (hostkeel_condition{state!="ok"}) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.subject }} on {{ $labels.instance }} has not been ok for 30 minutes"
          description: "`hostkeel status {{ $labels.subject }}` on that host gives the cause and the next step."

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
