global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # Each replica counts for itself: list them all, and not their load balancer.
  - job_name: redfence
    static_configs:
      - targets: ["redfence:9380"]
