# Required: the image that you built from deploy/Dockerfile, as registry/name:tag.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

trial:
  # Runs a single-node PostgreSQL and RabbitMQ, without TLS or backups, for each that has no URL below.
  servers: false
  # Runs a single-node Prometheus, Tempo and Grafana, set up as in deploy/.
  monitoring: false
  storage: 8Gi
  storageClass: ""
  images:
    postgresql: postgres:18.1
    rabbitmq: rabbitmq:4.2.1
    prometheus: prom/prometheus:v3.5.0
    tempo: grafana/tempo:2.9.5
    grafana: grafana/grafana:12.3.1

# Give each URL either outright or as a key of a Secret of yours.
postgresql:
  url: ""
  urlFrom: { name: "", key: url }
  # An `sslmode` in the URL wins over this.
  sslMode: verify-full
  # A Secret whose `ca.crt` signed the server's certificate, if no public authority did.
  caSecret: ""

rabbitmq:
  # amqps:// for TLS. Separate a cluster's nodes with commas.
  url: ""
  urlFrom: { name: "", key: url }
  caSecret: ""

smtp:
  url: ""
  urlFrom: { name: "", key: url }
  from: ""

# The chart makes a master key and an owner key once. Name a Secret to use your own.
masterKeyFrom: { name: "", key: SETLINE_MASTER_KEY }
ownerKeyFrom: { name: "", key: SETLINE_OWNER_KEY }
# Only while the master key is being replaced.
oldMasterKeyFrom: { name: "", key: SETLINE_MASTER_KEY }

# The address in portal and confirmation links. By default the Ingress's.
publicUrl: ""
# Private ranges that receivers may be in, as CIDRs.
egressAllow: []
# Any other settings, such as SETLINE_RETENTION_DAYS or OTEL_TRACES_SAMPLER.
env: {}
# Settings that are secret, such as OTEL_EXPORTER_OTLP_HEADERS: a container's `envFrom`.
envFrom: []

# "[::]" in an IPv6 cluster.
listenAddress: 0.0.0.0

ingest:
  replicas: 2
  ports: { http: 8080, metrics: 9090 }
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 1Gi }
  # 5 s for the Service to forget the pod, 35 s for requests under way, and 2 s for the last spans.
  terminationGracePeriodSeconds: 50
  autoscaling:
    # none, or hpa (on CPU). `replicas` is then the minimum.
    kind: none
    maxReplicas: 6
    cpuPercent: 80

dispatcher:
  replicas: 2
  ports: { http: 8080, metrics: 9090 }
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 1Gi }
  # 34 s to finish and record the attempts in flight, and 2 s for the last spans.
  terminationGracePeriodSeconds: 45
  autoscaling:
    # none, hpa (on CPU) or keda (on CPU and on how long due messages wait).
    kind: none
    maxReplicas: 10
    cpuPercent: 80
    # For keda: the Prometheus that scrapes Setline, and the wait above which it adds replicas.
    prometheusUrl: ""
    dueSeconds: 10

podAnnotations: {}
nodeSelector: {}
tolerations: []

service:
  type: ClusterIP
  port: 80
  annotations: {}

ingress:
  # Setting a host makes the Ingress.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: true
  # Who may call the API, as NetworkPolicy peers. Empty is everyone.
  apiFrom: []
  # Who may scrape metrics, besides pods of this namespace.
  metricsFrom:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }
  # Ports that Setline may reach at private addresses: PostgreSQL, AMQP, OTLP and SMTP.
  privatePorts: [5432, 5671, 5672, 4317, 4318, 25, 465, 587]
  # Further egress rules.
  extraEgress: []

tracing:
  # An OTLP collector, such as http://tempo.monitoring:4318.
  endpoint: ""
  protocol: http/protobuf

monitoring:
  # Where people open Grafana. The UI then links each attempt to its trace.
  grafanaUrl: ""
  # A ServiceMonitor and a PrometheusRule, with the labels that your Prometheus selects them by.
  prometheusOperator: { enabled: false, labels: {} }
  # A ConfigMap of dashboards, with the label that Grafana's sidecar looks for.
  dashboards:
    enabled: false
    labels: { grafana_dashboard: "1" }
  # Where your copy of the runbook can be read. Alerts link to its headings.
  runbookUrl: docs/runbook.md
