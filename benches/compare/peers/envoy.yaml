static_resources:
  listeners:
    - address:
        socket_address: { address: 127.0.0.1, port_value: {listen} }
      filter_chains:
        - filters:
            - name: envoy.filters.network.redis_proxy
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.redis_proxy.v3.RedisProxy
                stat_prefix: bench
                settings: { op_timeout: 30s }
                prefix_routes: { catch_all_route: { cluster: redis } }
          {tls}
  clusters:
    - name: redis
      load_assignment:
        cluster_name: redis
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: {redis} }
