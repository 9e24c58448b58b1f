{{- range $role := list "ingest" "dispatcher" }}
{{- $it := list $ $role }}
{{- $own := get $.Values $role }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "setline.metadata" $it | nindent 2 }}
spec:
  {{- if eq $own.autoscaling.kind "none" }}
  replicas: {{ $own.replicas }}
  {{- end }}
  # No old pod stops before a new one is ready, so a bad release or a failed migration takes nothing down.
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
  selector:
    matchLabels:
      {{- include "setline.selector" $it | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "setline.labels" $it | nindent 8 }}
      annotations:
        checksum/urls: {{ list $.Values.postgresql.url $.Values.rabbitmq.url $.Values.smtp.url | toJson | sha256sum | quote }}
        {{- with $.Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "setline.podBasics" (list $ 65532) | nindent 6 }}
      terminationGracePeriodSeconds: {{ $own.terminationGracePeriodSeconds }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "setline.selector" $it | nindent 14 }}
      # Not a Helm hook, which would run before a trial's database exists. Migrations take turns by themselves.
      initContainers:
        - name: migrate
          args: [migrate]
          {{- include "setline.container" $it | nindent 10 }}
          env:
            {{- include "setline.databaseEnv" $ | nindent 12 }}
      containers:
        - name: {{ $role }}
          args: [{{ $role }}]
          {{- include "setline.container" $it | nindent 10 }}
          env:
            {{- include "setline.serverEnv" $it | nindent 12 }}
          ports:
            - { name: http, containerPort: {{ $own.ports.http }} }
            - { name: metrics, containerPort: {{ $own.ports.metrics }} }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 45
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          {{- if eq $role "ingest" }}
          # Requests keep coming until every node has heard that the pod is leaving.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          {{- end }}
      {{- if or $.Values.postgresql.caSecret $.Values.rabbitmq.caSecret }}
      volumes:
        - name: ca
          projected:
            sources:
              {{- range $server := list "postgresql" "rabbitmq" }}
              {{- with (get $.Values $server).caSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{ key: ca.crt, path: {{ $server }}.crt }]
              {{- end }}
              {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "setline.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: 1
  # While the database is away no pod is ready, and that must not block the drain of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "setline.selector" $it | nindent 6 }}
{{- end }}
