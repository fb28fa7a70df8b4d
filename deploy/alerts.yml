# Prometheus alert rules for attendrix. Scrape the gateway's --metrics-listen address as the job
# "attendrix", for the primary only. Each runbook is a page of the manual; see docs/alerts.md.
groups:
  - name: attendrix
    rules:
      - alert: AttendrixUnreachable
        expr: up{job="attendrix"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The gateway cannot be scraped, or cannot reach its database"
          runbook: docs/runbook.md#nothing-happens-at-all

      - alert: AttendrixWorkerStopped
        expr: attendrix_worker_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The {{ $labels.worker }} worker is not running"
          runbook: docs/runbook.md#nothing-happens-at-all

      - alert: AttendrixWorkerWaiting
        expr: attendrix_worker_waiting == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.worker }} worker is paused, or lacks something"
          runbook: docs/runbook.md#nothing-happens-at-all

      - alert: AttendrixTickLate
        expr: attendrix_tick_late == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.tick }} is not being called"
          runbook: docs/runbook.md#changes-are-announced-but-no-reminders-come

      - alert: AttendrixBreakerOpen
        expr: attendrix_provider_breaker_open == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Calls to {{ $labels.provider }} are held back"
          runbook: docs/runbook.md#pushes-or-calendars-lag

      - alert: AttendrixCredentialsRefused
        expr: attendrix_provider_credentials_refused == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.provider }} refuses our credentials"
          runbook: docs/runbook.md#pushes-or-calendars-lag

      - alert: AttendrixBacklogGrowing
        expr: attendrix_queue_due > attendrix_queue_due offset 10m and min_over_time(attendrix_queue_due[10m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Work on {{ $labels.queue }} falls due faster than it is done"
          runbook: docs/runbook.md#pushes-or-calendars-lag

      - alert: AttendrixPushesLate
        expr: attendrix_queue_oldest_due_age_seconds{queue="notification_queue"} > 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A push has been due for over a minute"
          runbook: docs/runbook.md#pushes-or-calendars-lag

      - alert: AttendrixDeadLetters
        expr: attendrix_dead_letters > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Work on {{ $labels.queue }} was given up"
          runbook: docs/runbook.md#dead-letters-appear

      - alert: AttendrixChangesWaiting
        expr: attendrix_changes_need_release == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Changes to the timetable wait for a person"
          runbook: docs/timetable-office.md#a-review

      - alert: AttendrixErasuresWaiting
        expr: attendrix_erasures_need_confirmation == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "Many students are missing from the app, and get nothing"
          runbook: docs/operations.md#deleting-a-user

      - alert: AttendrixSourceNotStreaming
        expr: attendrix_source_streaming == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Some or all of the source's changes do not arrive"
          runbook: docs/companion.md#states

      - alert: AttendrixSourceLagging
        expr: attendrix_source_lag_seconds > 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The companion is over a minute behind the source"
          runbook: docs/companion.md#freshness

      - alert: AttendrixSourceUnverified
        expr: attendrix_source_unverified_seconds > 6 * 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A mirror has not been compared with the source for six hours"
          runbook: docs/companion.md#freshness

      - alert: AttendrixSourceWritesWaiting
        expr: attendrix_source_writes_waiting > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Writes to the app are not reaching the source"
          runbook: docs/companion.md#freshness
