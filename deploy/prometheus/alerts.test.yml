# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an outage fires, and one bad scrape does not
    interval: 1m
    input_series:
      - { series: 'up{job="redfence", instance="a"}', values: 1 0 1 0 0 }
      - { series: 'up{job="other", instance="b"}', values: 0x4 }
      - { series: 'redfence_upstream_up{instance="c"}', values: 1 0 1 0 0 }
    alert_rule_test:
      - { alertname: RedfenceDown, eval_time: 1m }
      - { alertname: RedfenceUpstreamDown, eval_time: 1m }
      - alertname: RedfenceDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: redfence, instance: a }
            exp_annotations: { summary: a does not answer Prometheus. }
      - alertname: RedfenceUpstreamDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, instance: c }
            exp_annotations: { summary: c gets no answer from Redis. Its log says why. }

  - name: one refusal fires once for all replicas, and observing or warning does not
    interval: 1m
    input_series:
      - { series: 'redfence_rule_hits_total{instance="a", rule="no-flush", action="deny", mode="enforce"}', values: 0 0 1x10 }
      - { series: 'redfence_rule_hits_total{instance="b", rule="no-flush", action="deny", mode="enforce"}', values: 0 0 1x10 }
      - { series: 'redfence_rule_hits_total{instance="a", rule="trial", action="deny", mode="observe"}', values: 0+5x12 }
      - { series: 'redfence_rule_hits_total{instance="a", rule="big-values", action="warn", mode="enforce"}', values: 0+5x12 }
    alert_rule_test:
      - { alertname: RedfenceRefusing, eval_time: 1m }
      - alertname: RedfenceRefusing
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, rule: no-flush }
            exp_annotations: { summary: "Rule no-flush is refusing commands. `redfence report` names the clients." }
      - { alertname: RedfenceRefusing, eval_time: 9m }

  - name: a failed reload and a stalled client fire until they are mended
    interval: 1m
    input_series:
      - { series: 'redfence_rules_reload_success{instance="a"}', values: 1 0 0 1 }
      - { series: 'redfence_stalled_clients{instance="a"}', values: 0 2 1 0 }
    alert_rule_test:
      - { alertname: RedfenceReloadFailed, eval_time: 1m }
      - { alertname: RedfenceClientStalled, eval_time: 1m }
      - alertname: RedfenceReloadFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a still has its old rules, and would not start with the new ones." }
      - alertname: RedfenceClientStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a has clients that do not read their replies. Its log names them. }
      - { alertname: RedfenceReloadFailed, eval_time: 3m }
      - { alertname: RedfenceClientStalled, eval_time: 3m }

  - name: memory fires near its limit, and never without one
    interval: 1m
    input_series:
      - { series: 'redfence_upstream_memory_used_bytes{node="a"}', values: 80 95x11 }
      - { series: 'redfence_upstream_memory_max_bytes{node="a"}', values: 100x12 }
      - { series: 'redfence_upstream_memory_used_bytes{node="unlimited"}', values: 95x12 }
      - { series: 'redfence_upstream_memory_max_bytes{node="unlimited"}', values: 0x12 }
      - { series: 'redfence_upstream_memory_full_in_seconds{node="a"}', values: 9000 1800x11 }
    alert_rule_test:
      - { alertname: RedisMemoryNearlyFull, eval_time: 2m }
      - alertname: RedisMemoryNearlyFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, node: a }
            exp_annotations: { summary: a uses 95% of its maxmemory. }
      - { alertname: RedisMemoryFillingUp, eval_time: 10m }
      - alertname: RedisMemoryFillingUp
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, node: a }
            exp_annotations: { summary: a reaches its maxmemory in 30m 0s. }
