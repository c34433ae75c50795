groups:
  - name: firsthop
    rules:
      - alert: FirsthopProblem
        # The agent runs the checks of `firsthop status`. It has waited already, and leaves out planned work.
        expr: max by (environment, check) (firsthop_problems) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.environment }}: the check {{ $labels.check }} has found a problem. Run firsthop status"

      - alert: FirsthopAgentDown
        expr: >
          max by (environment) (last_over_time(firsthop_problems[7d]))
          unless on (environment) firsthop_problems
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.environment }}: the agent gives no metrics, so nothing is checked or backed up"

      # The next three stand in for FirsthopProblem where there is no agent.
      - alert: FirsthopLimiterOnFallback
        # An average, so that a connection that keeps coming and going fires too.
        expr: avg_over_time(firsthop_limiter_fallback[1m]) >= 0.5 unless on (environment) firsthop_problems
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.environment }}: replica {{ $labels.instance }} cannot use Valkey, and counts alone"

      - alert: FirsthopValkeyNearlyFull
        expr: >
          max by (environment) (firsthop_valkey_memory_used_bytes / (firsthop_valkey_memory_max_bytes > 0)) >= 0.9
          unless on (environment) firsthop_problems
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.environment }}: Valkey is {{ $value | humanizePercentage }} full"

      - alert: FirsthopBackupOverdue
        # The last value that was seen, so that it also fires when the backups' container is gone.
        expr: >
          time() > max by (environment) (last_over_time(firsthop_backup_due_timestamp_seconds[7d]))
          unless on (environment) firsthop_problems
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.environment }}: a scheduled backup is overdue"

      - alert: FirsthopRefusalsSpiking
        # Over one a second, and over five times the rate of the hour before, if there was one.
        expr: >
          sum by (environment, rule) (rate(firsthop_limiter_decisions_total{outcome="refused"}[5m])) > 1
          unless
          sum by (environment, rule) (rate(firsthop_limiter_decisions_total{outcome="refused"}[5m]))
          <= 5 * sum by (environment, rule) (rate(firsthop_limiter_decisions_total{outcome="refused"}[1h] offset 15m))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.environment }}: {{ $labels.rule }} is refusing far more than usual"

      - alert: FirsthopClientAddressUnknown
        expr: sum by (environment) (rate(firsthop_limiter_events_total{type="no-client-ip"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.environment }}: requests reach the app with no client address, and share one budget"

      - alert: FirsthopNotScraped
        # Replicas that have stopped leave DNS, and with it the list of targets.
        expr: >
          max by (environment) (up{job=~"firsthop-(edge|limiter)"} == 0)
          or
          (max by (environment) (up{job="firsthop-edge"}) unless max by (environment) (up{job="firsthop-limiter"}))
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.environment }}: Traefik or a limiter gives no metrics"
