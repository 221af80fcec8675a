# No rules: every command passes unchanged.
extends: none

tests:
  - { command: FLUSHALL, expect: allow }
  - { command: KEYS *, expect: allow }
