# promtool test rules prometheus-rules-test.yaml
rule_files: [prometheus-rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="stoplog", instance="a"}', values: 1x4 0x10}
      - series: 'stoplog_alert{kind="back_pressure", severity="critical", subject_name="In → Store", cause="Store"}'
        values: _x5 1x10
      - {series: 'stoplog_alert{kind="low_space", severity="warning", subject_name="content"}', values: _x5 1x10}
      - {series: 'stoplog_alert{kind="dead_letters", severity="warning", subject_name="Parse"}', values: _x5 1x10}
      - {series: 'stoplog_longest_task_seconds{component_name="Store"}', values: 1400+60x15}
      - {series: stoplog_provenance_export_missed_events_total, values: 7x5 9x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
    alert_rule_test:
      - alertname: StoplogDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: stoplog, instance: a}
            exp_annotations: {summary: "a does not answer, or is recovering"}
      - alertname: StoplogBackPressure
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, kind: back_pressure, subject_name: In → Store, cause: Store}
            exp_annotations: {summary: In → Store is held back by Store}
      - alertname: StoplogStorage
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, kind: low_space, subject_name: content}
            exp_annotations: {summary: "low_space: content"}
      - alertname: StoplogAlert
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, kind: dead_letters, subject_name: Parse}
            exp_annotations: {summary: "dead_letters: Parse"}
      - alertname: StoplogTaskHangs
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, component_name: Store}
            exp_annotations: {summary: Store has been in one task for over half an hour}
      - alertname: StoplogExportMissedEvents
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Provenance events expired before they were exported}
