# yaml-language-server: $schema=../docs/schema/rules.json
#
# A rule file to copy and cut down. docs/rules.md is the reference.
#
#   redfence check rules/example.yaml
#   redfence explain --rules rules/example.yaml --user shop -- FLUSHDB
#   redfence run --rules rules/example.yaml

# The pack that backs these rules up: default, strict, flushable or none.
extends: default
# With observe, this file's rules only record what they would do.
mode: enforce

rules:
  # A pack's refusal is lifted only by naming the command. This exception ends by itself.
  - name: ops-may-flush-tonight
    match: { commands: [FLUSHDB], users: [ops], dbs: [3] }
    action: allow
    until: 2030-03-01T06:00:00Z

  # The shop's "clear the cache" deletes its own keys, and leaves the job queue beside them.
  - name: shop-clears-only-its-cache
    match: { commands: [FLUSHDB, FLUSHALL], users: [shop] }
    action: rewrite
    scope: "shop:cache:*"

  # Limits apply key by key. Other keys keep the pack's.
  - name: carts-stay-small
    match: { keys: ["cart:*"] }
    limits:
      value_size: { warn: 4kb, deny: 10kb }
      touched_elements: { deny: 1000 }
    message: Keep product data in the catalogue, not in the cart.

  # The pack's 16mb is lifted here, and its warning stays.
  - name: models-are-large
    match: { keys: ["model:*"] }
    limits:
      value_size: { deny: 64mb }

  # A word that starts with @ or * needs quotes in YAML.
  - name: analysts-only-read
    match: { commands: ["@write", "@scripting"], addresses: [10.20.0.0/16] }
    action: deny
    message: the analytics network may only read. Write through the orders service.

  # A short excess waits, and a longer one is refused.
  - name: recommendations-take-turns
    match: { keys: ["reco:*"] }
    rate: { limit: 2000/s, per: user }

  # Try a rule out: it shows in the log and the metrics, and refuses nothing.
  - name: no-legacy-sessions
    match: { key_regex: ['^sess_[0-9a-f]{32}$'] }
    action: deny
    mode: observe

tests:
  - { command: FLUSHDB, user: ops, db: 3, at: 2030-03-01T05:00:00Z, expect: allow }
  - { command: FLUSHDB, user: ops, db: 3, at: 2030-03-01T06:00:00Z, expect: deny }
  - { command: FLUSHDB, user: intern, db: 3, expect: deny }
  - { command: FLUSHALL, user: shop, expect: rewrite }
  - { command: SET cart:7, value_size: 11kb, expect: deny, rule: carts-stay-small }
  - { command: SET model:7, value_size: 17mb, expect: warn }
  - { command: DEL order:7, address: 10.20.1.1, expect: deny }
  - { command: GET order:7, address: 10.20.1.1, expect: allow }
  - { command: GET sess_0123456789abcdef0123456789abcdef, expect: warn }
