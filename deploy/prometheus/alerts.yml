groups:
  - name: redfence
    rules:
      - alert: RedfenceDown
        expr: up{job=~".*redfence.*"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."

      - alert: RedfenceUpstreamDown
        expr: redfence_upstream_up == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} gets no answer from Redis. Its log says why."

      - alert: RedfenceRefusing
        expr: sum by (job, rule) (increase(redfence_rule_hits_total{action="deny", mode="enforce"}[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Rule {{ $labels.rule }} is refusing commands. `redfence report` names the clients."

      - alert: RedfenceReloadFailed
        expr: redfence_rules_reload_success == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} still has its old rules, and would not start with the new ones."

      - alert: RedfenceClientStalled
        expr: redfence_stalled_clients > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has clients that do not read their replies. Its log names them."

      # Leave these two out for a cache that evicts, which is meant to be full.
      - alert: RedisMemoryNearlyFull
        expr: max by (job, node) (redfence_upstream_memory_used_bytes / (redfence_upstream_memory_max_bytes > 0)) > 0.9
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node }} uses {{ $value | humanizePercentage }} of its maxmemory."

      - alert: RedisMemoryFillingUp
        expr: min by (job, node) (redfence_upstream_memory_full_in_seconds) < 3600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} reaches its maxmemory in {{ $value | humanizeDuration }}."
