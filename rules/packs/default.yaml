# What redfence enforces with no configuration: no accident takes Redis down, and ordinary
# applications, queues and monitoring keep working.
extends: none

rules:
  - name: keys-as-scan
    match: { commands: [KEYS] }
    action: rewrite

  - name: small-scan-steps
    match: { commands: [SCAN, HSCAN, SSCAN, ZSCAN, CLUSTERSCAN] }
    action: rewrite
    max_count: 1000

  - name: lazy-free
    match: { commands: [DEL, FLUSHDB, FLUSHALL] }
    lazy_free: true

  - name: no-flush
    match: { commands: [FLUSHALL, FLUSHDB] }
    action: deny
    message: >
      it would delete everyone's data. Delete your own keys with SCAN and UNLINK, or ask the
      operator for a scoped flush or, for FLUSHDB, 'extends: flushable'.

  # The guideline's 10kb and 5,000 only warn, because common frameworks exceed them in normal use.
  - name: big-values
    limits:
      value_size: { warn: 10kb, deny: 16mb }

  - name: many-elements
    limits:
      touched_elements: { warn: 5000, deny: 100_000 }

  - name: big-collections
    limits:
      elements: { warn: 5000 }

  - name: big-replies
    limits:
      reply_size: { warn: 1mb }

  # Matching costs the pattern's length times the key's, for every key.
  - name: long-patterns
    limits:
      pattern_size: { deny: 1kb }

  # ACL, CLUSTER, CONFIG and MODULE are denied whole further down, so that a subcommand which a
  # newer server adds is denied too. These only look.
  - name: inspection
    match:
      commands:
        - ACL CAT
        - ACL DRYRUN
        - ACL GENPASS
        - ACL GETUSER
        - ACL HELP
        - ACL LIST
        - ACL LOG
        - ACL USERS
        - ACL WHOAMI
        - CLUSTER COUNT-FAILURE-REPORTS
        - CLUSTER COUNTKEYSINSLOT
        - CLUSTER GETKEYSINSLOT
        - CLUSTER GETSLOTMIGRATIONS
        - CLUSTER HELP
        - CLUSTER INFO
        - CLUSTER KEYSLOT
        - CLUSTER LINKS
        - CLUSTER MYID
        - CLUSTER MYSHARDID
        - CLUSTER NODES
        - CLUSTER REPLICAS
        - CLUSTER SHARDS
        - CLUSTER SLOT-STATS
        - CLUSTER SLOTS
        - CONFIG GET
        - CONFIG HELP
        - CONFIG RESETSTAT
        - MODULE HELP
        - MODULE LIST
    action: allow

  # Spring Session sets this when it starts, and fails if it cannot.
  - name: keyspace-events
    match: { commands: [CONFIG SET], args: [notify-keyspace-events, "*"] }
    action: allow

  - name: no-reconfiguring
    match: { commands: [CONFIG, ACL, MODULE] }
    action: deny
    message: it would reconfigure the server for everyone. Ask the operator to make the change.

  - name: no-shutdown
    match: { commands: [SHUTDOWN] }
    action: deny
    message: it would stop the server for everyone. Ask the operator to restart it.

  - name: no-save
    match: { commands: [SAVE] }
    action: deny
    message: it stalls the server until all its data is on disk. Use BGSAVE.

  - name: no-debugging
    match: { commands: [DEBUG, SCRIPT DEBUG, PFDEBUG, PFSELFTEST] }
    action: deny
    message: it can stall or crash the server. Debug on a server of your own.

  - name: no-monitor
    match: { commands: [MONITOR] }
    action: deny
    message: it slows the server down, and shows everyone's data. Use SLOWLOG or the proxy's metrics.

  - name: no-moving-data
    match: { commands: [MIGRATE, SWAPDB] }
    action: deny
    message: it would move data from under other clients. Copy keys with DUMP and RESTORE.

  - name: no-topology-changes
    match:
      commands: [REPLICAOF, FAILOVER, SYNC, PSYNC, REPLCONF, CLUSTER, SFLUSH, TRIMSLOTS]
    action: deny
    message: it would change which server holds the data. Replicas and operators connect to Redis itself.

  - name: no-stopping-others
    match: { commands: [CLIENT PAUSE, CLIENT KILL] }
    action: deny
    message: it would stop other clients. Close your own connections from the application.

  - name: no-wiping-scripts
    match: { commands: [SCRIPT FLUSH, FUNCTION FLUSH, FUNCTION DELETE, FUNCTION RESTORE] }
    action: deny
    message: it would remove code that other clients call. Load new code with SCRIPT LOAD or FUNCTION LOAD REPLACE.

tests:
  - { command: GET user:1, expect: allow }
  - { command: KEYS *, expect: rewrite }
  - { command: SCAN 0 COUNT 1000, expect: allow }
  - { command: HSCAN h 0 COUNT 1001, expect: rewrite }
  - { command: DEL user:1, expect: rewrite }
  - { command: FLUSHALL ASYNC, expect: deny, rule: no-flush }
  - { command: flushdb, expect: deny, rule: no-flush }
  - { command: SET k, value_size: 10241, expect: warn }
  - { command: SET k, value_size: 16mb, expect: warn }
  - { command: SET k, value_size: 16777217, expect: deny }
  - { command: SCRIPT LOAD, value_size: 4mb, expect: allow }
  - { command: [EVAL, "return redis.call('flushall')", "0"], expect: deny, rule: no-flush }
  - { command: [EVAL, "return redis.call(ARGV[1])", "0", PING], expect: allow }
  - { command: SETBIT k 4294967295 1, expect: deny, rule: big-values }
  - { command: SRANDMEMBER k -5000000, expect: deny, rule: many-elements }
  - { command: LPOP k 6000, expect: warn }
  - { command: HGETALL k, stored: 5000, expect: allow }
  - { command: HGETALL k, stored: 100_000, expect: warn }
  - { command: HGETALL k, stored: 100_001, expect: deny, rule: many-elements }
  - { command: LRANGE k -100 -1, stored: 9_000_000, expect: allow }
  - { command: LTRIM k 0 99, stored: 9_000_000, expect: warn }
  - { command: LPUSH k x, stored: 9_000_000, expect: warn, rule: big-collections }
  - { command: APPEND k x, stored: 16mb, expect: deny, rule: big-values }
  - { command: GET k, reply_size: 2mb, expect: warn, rule: big-replies }
  - { command: KEYS, value_size: 1025, expect: deny, rule: long-patterns }
  - { command: CONFIG GET *, expect: allow }
  - { command: CONFIG SET notify-keyspace-events Egx, expect: allow }
  - { command: CONFIG SET notify-keyspace-events Egx maxmemory 1, expect: deny }
  - { command: CONFIG SOMETHING-NEW, expect: deny }
  - { command: ACL WHOAMI, expect: allow }
  - { command: ACL SETUSER default off, expect: deny }
  - { command: CLUSTER SLOTS, expect: allow }
  - { command: CLUSTER RESET, expect: deny }
  - { command: SLAVEOF NO ONE, expect: deny }
  - { command: CLIENT LIST, expect: allow }
  - { command: CLIENT KILL TYPE normal, expect: deny }
  - { command: SCRIPT KILL, expect: allow }
  - { command: SCRIPT FLUSH, expect: deny }
  - { command: BGSAVE, expect: allow }
  - { command: SHUTDOWN NOSAVE, expect: deny }
