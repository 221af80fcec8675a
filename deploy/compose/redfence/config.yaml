upstream: redis://redis:6379
rules: rules.d
