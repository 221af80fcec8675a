# Everyone on this host can read this file. Put passwords in /etc/redfence/environment, with mode
# 0600, as REDFENCE_UPSTREAM_PASSWORD=...

# If you change these two, change redfence.socket too.
listen: 127.0.0.1:6380
admin: 127.0.0.1:9380

upstream: redis://127.0.0.1:6379
rules: rules.d
