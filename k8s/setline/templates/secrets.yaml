{{- $name := printf "%s-keys" (include "setline.name" .) }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace $name }}
{{- if and .Release.IsUpgrade (not $existing) (not .Values.masterKeyFrom.name) }}
{{- fail (printf "the Secret %s is gone, and a new master key could not open the stored channels: restore it, or set masterKeyFrom.name" $name) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "setline.metadata" (list . "keys") | nindent 2 }}
  annotations:
    # The database outlives `helm uninstall`, and is of no use without the master key.
    helm.sh/resource-policy: keep
# Tools that render the chart without a cluster make new values each time. The API server refuses those.
immutable: true
data:
  {{- if $existing }}
  {{- toYaml $existing.data | nindent 2 }}
  {{- else }}
  SETLINE_MASTER_KEY: {{ randBytes 32 | b64enc }}
  {{- range list "SETLINE_OWNER_KEY" "POSTGRES_PASSWORD" "RABBITMQ_PASSWORD" "GRAFANA_PASSWORD" }}
  {{ . }}: {{ randAlphaNum 40 | b64enc }}
  {{- end }}
  {{- end }}
{{- if or .Values.postgresql.url .Values.rabbitmq.url .Values.smtp.url }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "setline.metadata" (list . "urls") | nindent 2 }}
data:
  {{- range $section := list "postgresql" "rabbitmq" "smtp" }}
  {{- with (get $.Values $section).url }}
  {{ $section }}: {{ b64enc . }}
  {{- end }}
  {{- end }}
{{- end }}
