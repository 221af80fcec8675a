bench:
  listen: 127.0.0.1:{listen}
  redis: true
  servers:
    - 127.0.0.1:{redis}:1
