# The default pack, with the guideline's 10kb and 5,000 elements enforced. Page caches and job
# queues exceed both in normal use, so observe first.
extends: default

rules:
  - name: small-values
    limits:
      value_size: { deny: 10kb }

  - name: few-elements
    limits:
      touched_elements: { deny: 5000 }
      elements: { deny: 5000 }

tests:
  - { command: SET k, value_size: 10kb, expect: allow }
  - { command: SET k, value_size: 10241, expect: deny }
  - { command: SCRIPT LOAD, value_size: 40kb, expect: allow }
  - { command: SPOP k 5000, expect: allow }
  - { command: SPOP k 5001, expect: deny }
  - { command: SMEMBERS k, stored: 5001, expect: deny }
  - { command: SADD k x, stored: 4999, expect: allow }
  - { command: SADD k x, stored: 5000, expect: deny }
  - { command: SREM k x, stored: 9000, expect: allow }
  - { command: KEYS *, expect: rewrite }
  - { command: FLUSHDB, expect: deny }
