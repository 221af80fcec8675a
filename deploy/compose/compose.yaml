# Redis behind redfence, with Prometheus and Grafana:
#
#   REDIS_PASSWORD=... GRAFANA_PASSWORD=... docker compose -f deploy/compose/compose.yaml up --build
name: redfence

services:
  redis:
    image: redis:8
    # Clients reach the proxy from outside its container, so without a password protected mode
    # would turn them away.
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?choose a password for Redis}", --maxmemory, 256mb]

  redfence:
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    command: [run, --config, /etc/redfence/config.yaml]
    environment:
      REDFENCE_UPSTREAM_PASSWORD: ${REDIS_PASSWORD:?}
      # Taken from your shell. The dashboard needs it, since no request reaches a container from its own host.
      REDFENCE_ADMIN_TOKEN:
    # A folder, since a file that is mounted alone does not follow an editor's rename.
    volumes: ["./redfence:/etc/redfence:ro"]
    ports: ["127.0.0.1:6380:6380", "127.0.0.1:9380:9380"]
    depends_on: [redis]
    # Docker's default of 10 s would cut the drain short.
    stop_grace_period: 30s
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["../prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana}
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/redfence.yaml:ro
      - ../grafana:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
