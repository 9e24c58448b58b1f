# One process with its traces on disk. Tempo 3 does not read this layout.
server:
  http_listen_port: 3200

distributor:
  receivers:
    otlp:
      protocols:
        grpc: { endpoint: "0.0.0.0:4317" }
        http: { endpoint: "0.0.0.0:4318" }

compactor:
  compaction:
    # A complaint may come days after its message.
    block_retention: 168h

storage:
  trace:
    backend: local
    local: { path: /var/tempo/blocks }
    wal: { path: /var/tempo/wal }

usage_report:
  reporting_enabled: false
