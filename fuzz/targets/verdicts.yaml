# A rule of each kind, with limits that a short input can pass.
rules:
  - { name: open, match: { keys: ["s:open*"] }, action: allow }
  - { name: closed, match: { keys: ["s:*", "*v*[w-y]?z"] }, action: deny }
  - { name: numbered, match: { key_regex: ['^r[0-9]+$'] }, action: deny }
  - { name: spoilt, match: { commands: [SET, CLIENT SETNAME], args: ["...", "p*n", "..."] }, action: deny }
  - { name: watched, match: { keys: ["o:*"] }, action: deny, mode: observe }
  - { name: scoped, match: { commands: [FLUSHDB] }, action: rewrite, scope: "c:*" }
  - { name: paged, match: { commands: [HGETALL, SMEMBERS], keys: ["p:*"] }, action: rewrite }
  - { name: large, match: { keys: ["l:*"] }, limits: { value_size: { deny: none } } }
  - { name: expiring, match: { keys: ["t:*"] }, ttl: { default: 1h, max: 24h, jitter: 10% } }
  - { name: cached, match: { keys: ["c:*"] }, cache: { ttl: 5m } }
  - { name: counted, match: { keys: ["q:*"] }, memory: { quota: 1mb } }
  - name: small
    match: { commands: ["@write", "@read"] }
    limits:
      value_size: { warn: 8, deny: 24 }
      elements: { deny: 30 }
      touched_elements: { warn: 3, deny: 6 }
      reply_size: { deny: 1kb }
