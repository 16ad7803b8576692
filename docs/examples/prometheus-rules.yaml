# Alert rules for a scrape job named stoplog. The node decides what is wrong, by the thresholds in
# its settings, and says so in stoplog_alert. The other rules cover what it does not alert on.
groups:
  - name: stoplog
    rules:
      - alert: StoplogDown
        expr: up{job="stoplog"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or is recovering"

      - alert: StoplogBackPressure
        expr: stoplog_alert{kind="back_pressure"}
        annotations:
          summary: "{{ $labels.subject_name }} is held back by {{ $labels.cause }}"

      - alert: StoplogStorage
        expr: stoplog_alert{kind=~"low_space|volume_filling|source_paused"}
        for: 1m
        annotations:
          summary: "{{ $labels.kind }}: {{ $labels.subject_name }}"

      # A stopped journal, failing checkpoints, hung storage, dead letters, orphans, losses, a failing export and a cluster's faults.
      - alert: StoplogAlert
        expr: stoplog_alert{kind!~"back_pressure|low_space|volume_filling|source_paused"}
        annotations:
          summary: "{{ $labels.kind }}: {{ $labels.subject_name }}"

      - alert: StoplogTaskHangs
        expr: stoplog_longest_task_seconds > 1800
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component_name }} has been in one task for over half an hour"

      - alert: StoplogExportMissedEvents
        expr: delta(stoplog_provenance_export_missed_events_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Provenance events expired before they were exported"
