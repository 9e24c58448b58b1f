{{/* What every object's name starts with. Short enough for a StatefulSet's pod labels. */}}
{{- define "setline.name" -}}
{{- ternary .Release.Name (printf "%s-setline" .Release.Name) (contains "setline" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{/* The `job` label of this installation's metrics. */}}
{{- define "setline.job" -}}
{{ .Release.Namespace }}/{{ include "setline.name" . }}
{{- end -}}

{{- define "setline.releaseSelector" -}}
app.kubernetes.io/name: setline
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* This and the next two take (list $ component). */}}
{{- define "setline.selector" -}}
{{ include "setline.releaseSelector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "setline.labels" -}}
{{ include "setline.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{- define "setline.metadata" -}}
name: {{ include "setline.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "setline.labels" . | nindent 2 }}
{{- end -}}

{{/* What the restricted Pod Security profile asks of a pod. Takes (list $ uid). */}}
{{- define "setline.podBasics" -}}
serviceAccountName: {{ include "setline.name" (first .) }}-pods
# Their variables would look like settings: SETLINE_PORT, for one.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get (first $).Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "setline.noPrivileges" -}}
allowPrivilegeEscalation: false
capabilities: { drop: [ALL] }
{{- end -}}

{{/* Not empty if the chart runs this server itself. Takes (list $ "postgresql") or (list $ "rabbitmq"). */}}
{{- define "setline.brings" -}}
{{- $values := (first .).Values -}}
{{- $server := get $values (last .) -}}
{{- if not (or $server.url $server.urlFrom.name) -}}
{{- if not $values.trial.servers -}}
{{- fail (printf "set %[1]s.url or %[1]s.urlFrom.name, or try Setline out with trial.servers=true (setline deploy --trial)" (last .)) -}}
{{- end -}}
true
{{- end -}}
{{- end -}}

{{- define "setline.publicUrl" -}}
{{- if .Values.publicUrl -}}
{{ .Values.publicUrl }}
{{- else if .Values.ingress.host -}}
http{{ if .Values.ingress.tlsSecret }}s{{ end }}://{{ .Values.ingress.host }}
{{- end -}}
{{- end -}}

{{- define "setline.alerts" -}}
{{ .Files.Get "files/prometheus/alerts.yaml"
  | replace `job="setline"` (printf `job="%s"` (include "setline.job" .))
  | replace "docs/runbook.md" .Values.monitoring.runbookUrl }}
{{- end -}}
