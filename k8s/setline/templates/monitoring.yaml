{{- $operator := .Values.monitoring.prometheusOperator }}
{{- if $operator.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "setline.metadata" (list . "metrics") | nindent 2 }}
    {{- with $operator.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "setline.releaseSelector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: 15s
      relabelings:
        - { targetLabel: job, replacement: {{ include "setline.job" . }} }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "setline.metadata" (list . "alerts") | nindent 2 }}
    {{- with $operator.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- include "setline.alerts" . | nindent 2 }}
{{- end }}
{{- if or .Values.monitoring.dashboards.enabled .Values.trial.monitoring }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "setline.metadata" (list . "dashboards") | nindent 2 }}
    {{- if and .Values.monitoring.dashboards.enabled .Values.monitoring.dashboards.labels }}
    {{- toYaml .Values.monitoring.dashboards.labels | nindent 4 }}
    {{- end }}
data:
  {{- range $path, $_ := .Files.Glob "files/grafana/dashboards/*.json" }}
  setline-{{ base $path }}: {{ $.Files.Get $path | toJson }}
  {{- end }}
{{- end }}
