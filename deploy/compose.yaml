# deploy/make-env && docker compose -f deploy/compose.yaml up --build --detach
#
# Further SETLINE_* and OTEL_* settings go in .env.
name: setline

x-setline: &setline
  image: setline:local
  pull_policy: never
  env_file: .env
  environment:
    SETLINE_DATABASE_URL: postgres://setline:${POSTGRES_PASSWORD:?run deploy/make-env}@postgresql/setline
    SETLINE_AMQP_URL: amqp://setline:${RABBITMQ_PASSWORD:?run deploy/make-env}@rabbitmq/%2f
    SETLINE_METRICS_LISTEN: 0.0.0.0:9090
    SETLINE_PUBLIC_URL: ${SETLINE_PUBLIC_URL:-http://localhost:8080}
    SETLINE_TRACE_URL: ${GRAFANA_URL:-http://localhost:3000}/d/setline-trace?var-trace={traceId}
    OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-http://tempo:4318}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *setline
  restart: unless-stopped
  # Requests in flight get up to 35 s to finish.
  stop_grace_period: 45s
  depends_on:
    migrate: { condition: service_completed_successfully }
    rabbitmq: { condition: service_healthy }

services:
  migrate:
    <<: *setline
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [migrate]
    depends_on:
      postgresql: { condition: service_healthy }

  ingest:
    <<: *server
    command: [ingest]
    ports: ["127.0.0.1:8080:8080"]

  dispatcher:
    <<: *server
    command: [dispatcher]

  postgresql:
    image: postgres:18.1
    restart: unless-stopped
    environment:
      POSTGRES_USER: setline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    shm_size: 256m
    volumes: ["postgresql:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, which stays closed while the image sets a new database up.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=setline]
      interval: 5s
      retries: 24

  rabbitmq:
    image: rabbitmq:4.2.1
    restart: unless-stopped
    # RabbitMQ keeps its data under the host's name.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: setline
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD}
    ports: ["127.0.0.1:5672:5672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      # rabbitmq-diagnostics would run as root, and could make a cookie that the broker cannot read.
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/5672"]
      interval: 5s
      retries: 24

  tempo:
    image: grafana/tempo:2.9.5
    restart: unless-stopped
    command: [-config.file=/etc/tempo/tempo.yaml]
    volumes: ["./tempo:/etc/tempo:ro", "tempo:/var/tempo"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/make-env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/setline.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/setline.yaml:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  postgresql:
  rabbitmq:
  tempo:
  prometheus:
  grafana:
