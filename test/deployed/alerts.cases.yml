rule_files:
  - ../../templates/prometheus/alerts.yml
evaluation_interval: 30s

tests:
  - name: each of the agent's checks fires once, and so does an agent that is gone
    interval: 1m
    input_series:
      - { series: 'firsthop_problems{environment="e",check="disk"}', values: 0+0x10 }
      - { series: 'firsthop_problems{environment="e",check="limiter"}', values: 1+0x10 }
      - { series: 'firsthop_limiter_fallback{environment="e",instance="one"}', values: 1+0x10 }
      - { series: 'firsthop_problems{environment="gone",check="disk"}', values: 0 0 stale }
    promql_expr_test:
      - expr: count by (alertname, environment, check) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="FirsthopProblem",environment="e",check="limiter"}', value: 1 }
          - { labels: '{alertname="FirsthopAgentDown",environment="gone"}', value: 1 }

  - name: a lasting or flapping fallback fires, and a blip does not
    interval: 15s
    input_series:
      - { series: 'firsthop_limiter_fallback{environment="e",instance="lasting"}', values: 0+0x8 1+0x20 }
      - {
          series: 'firsthop_limiter_fallback{environment="e",instance="flapping"}',
          values: 1 1 0 1 1 0 1 1 0 1 1 0 1 1 0 1 1 0 1 1 0,
        }
      - { series: 'firsthop_limiter_fallback{environment="e",instance="blip"}', values: 0+0x18 1 0+0x9 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FirsthopLimiterOnFallback",alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{instance="lasting"}', value: 1 }
          - { labels: '{instance="flapping"}', value: 1 }

  - name: Valkey at 95% fires, and one at 80% or with no limit does not
    input_series:
      - { series: 'firsthop_valkey_memory_used_bytes{environment="full"}', values: 95+0x5 }
      - { series: 'firsthop_valkey_memory_max_bytes{environment="full"}', values: 100+0x5 }
      - { series: 'firsthop_valkey_memory_used_bytes{environment="roomy"}', values: 80+0x5 }
      - { series: 'firsthop_valkey_memory_max_bytes{environment="roomy"}', values: 100+0x5 }
      - { series: 'firsthop_valkey_memory_used_bytes{environment="unlimited"}', values: 80+0x5 }
      - { series: 'firsthop_valkey_memory_max_bytes{environment="unlimited"}', values: 0+0x5 }
    interval: 1m
    alert_rule_test:
      - alertname: FirsthopValkeyNearlyFull
        eval_time: 4m
        exp_alerts:
          - exp_labels: { environment: full, severity: critical }
            exp_annotations: { summary: "full: Valkey is 95% full" }

  - name: a spike fires, with or without a history, and a steady or small rate does not
    interval: 1m
    input_series:
      - {
          series: 'firsthop_limiter_decisions_total{environment="e",rule="spiking",outcome="refused"}',
          values: 0+6x90 1140+600x15,
        }
      - {
          series: 'firsthop_limiter_decisions_total{environment="e",rule="new",outcome="refused"}',
          values: _x90 0+600x15,
        }
      - {
          series: 'firsthop_limiter_decisions_total{environment="e",rule="steady",outcome="refused"}',
          values: 0+600x106,
        }
      - {
          series: 'firsthop_limiter_decisions_total{environment="e",rule="small",outcome="refused"}',
          values: 0+0x90 30+30x15,
        }
      - {
          series: 'firsthop_limiter_decisions_total{environment="e",rule="busy",outcome="admitted"}',
          values: 0+0x90 600+600x15,
        }
    promql_expr_test:
      - expr: count by (rule) (ALERTS{alertname="FirsthopRefusalsSpiking",alertstate="firing"})
        eval_time: 102m
        exp_samples:
          - { labels: '{rule="spiking"}', value: 1 }
          - { labels: '{rule="new"}', value: 1 }

  - name: requests that keep arriving with no address fire
    interval: 1m
    input_series:
      - { series: 'firsthop_limiter_events_total{environment="always",type="no-client-ip"}', values: 0+5x15 }
      - { series: 'firsthop_limiter_events_total{environment="once",type="no-client-ip"}', values: 0 1+0x14 }
    promql_expr_test:
      - expr: count by (environment) (ALERTS{alertname="FirsthopClientAddressUnknown",alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - { labels: '{environment="always"}', value: 1 }

  - name: a target that is down fires, and so does having no replica at all
    interval: 1m
    input_series:
      - { series: 'up{environment="fine",job="firsthop-edge"}', values: 1+0x5 }
      - { series: 'up{environment="fine",job="firsthop-limiter"}', values: 1+0x5 }
      - { series: 'up{environment="down",job="firsthop-edge"}', values: 0+0x5 }
      - { series: 'up{environment="down",job="firsthop-limiter"}', values: 1+0x5 }
      - { series: 'up{environment="empty",job="firsthop-edge"}', values: 1+0x5 }
    promql_expr_test:
      - expr: count by (environment) (ALERTS{alertname="FirsthopNotScraped",alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - { labels: '{environment="down"}', value: 1 }
          - { labels: '{environment="empty"}', value: 1 }

  - name: an overdue backup fires, also once its container is gone, and one in time does not
    interval: 1m
    input_series:
      - { series: 'firsthop_backup_due_timestamp_seconds{environment="late"}', values: 1200+0x40 }
      - { series: 'firsthop_backup_due_timestamp_seconds{environment="gone"}', values: 1200+0x3 }
      - { series: 'firsthop_backup_due_timestamp_seconds{environment="fine"}', values: 1200+60x40 }
      - {
          series: 'firsthop_backup_due_timestamp_seconds{environment="fine",instance="old"}',
          values: 600+0x3,
        }
    promql_expr_test:
      - expr: count by (environment) (ALERTS{alertname="FirsthopBackupOverdue",alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{environment="late"}', value: 1 }
          - { labels: '{environment="gone"}', value: 1 }
