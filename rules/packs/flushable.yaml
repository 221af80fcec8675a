# The default pack, for a server that holds only caches: clearing one is FLUSHDB in Django, Laravel
# and Rails. It is sent as FLUSHDB ASYNC.
extends: default

rules:
  - name: caches-may-flush
    match: { commands: [FLUSHDB] }
    action: allow

tests:
  - { command: FLUSHDB, expect: allow }
  - { command: FLUSHDB SYNC, expect: rewrite, rule: lazy-free }
  - { command: FLUSHALL, expect: deny }
  - { command: KEYS *, expect: rewrite }
