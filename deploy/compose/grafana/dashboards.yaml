apiVersion: 1
providers:
  - { name: redfence, type: file, options: { path: /etc/grafana/dashboards } }
