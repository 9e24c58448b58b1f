{{- define "setline.trial.prometheus" -}}
name: prometheus
uid: 65534
ports: [9090]
# KEDA asks it from another namespace.
clusterWide: {{ eq .Values.dispatcher.autoscaling.kind "keda" }}
memory: 1Gi
dataPath: /prometheus
config:
  alerts.yaml: {{ include "setline.alerts" . | toJson }}
  prometheus.yaml: |
    global: { scrape_interval: 15s, evaluation_interval: 15s }
    rule_files: [alerts.yaml]
    scrape_configs:
      - job_name: {{ include "setline.job" . }}
        dns_sd_configs:
          {{- range $role := list "ingest" "dispatcher" }}
          - { type: A, names: [{{ include "setline.name" $ }}-{{ $role }}], port: {{ (get $.Values $role).ports.metrics }} }
          {{- end }}
mounts:
  - { name: config, mountPath: /etc/prometheus }
container:
  args:
    - --config.file=/etc/prometheus/prometheus.yaml
    - --storage.tsdb.path=/prometheus
    - --enable-feature=exemplar-storage
{{- end -}}

{{- define "setline.trial.tempo" -}}
name: tempo
uid: 10001
ports: [3200, 4317, 4318]
memory: 2Gi
dataPath: /var/tempo
config:
  tempo.yaml: {{ .Files.Get "files/tempo/tempo.yaml" | toJson }}
mounts:
  - { name: config, mountPath: /etc/tempo }
container:
  args: [-config.file=/etc/tempo/tempo.yaml]
{{- end -}}

{{- define "setline.trial.grafana" -}}
name: grafana
uid: 472
ports: [3000]
memory: 1Gi
dataPath: /var/lib/grafana
config:
  datasources.yaml: {{ .Files.Get "files/grafana/datasources.yaml" | replace "http://" (printf "http://%s-" (include "setline.name" .)) | toJson }}
  dashboards.yaml: {{ .Files.Get "files/grafana/dashboards.yaml" | toJson }}
volumes:
  - { name: dashboards, configMap: { name: {{ include "setline.name" . }}-dashboards } }
mounts:
  - { name: config, mountPath: /etc/grafana/provisioning/datasources/setline.yaml, subPath: datasources.yaml }
  - { name: config, mountPath: /etc/grafana/provisioning/dashboards/setline.yaml, subPath: dashboards.yaml }
  - { name: dashboards, mountPath: /etc/grafana/dashboards }
container:
  env:
    - { name: GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH, value: /etc/grafana/dashboards/setline-overview.json }
    {{- include "setline.generatedEnv" (list . "GF_SECURITY_ADMIN_PASSWORD" "GRAFANA_PASSWORD") | nindent 4 }}
{{- end -}}

{{- if .Values.trial.monitoring }}
{{- range $server := list "prometheus" "tempo" "grafana" }}
{{- include "setline.trialServer" (list $ (include (print "setline.trial." $server) $ | fromYaml)) }}
{{- end }}
{{- end }}
