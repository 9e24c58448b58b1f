{{/* A variable from a Secret. Takes (list variable secret key). */}}
{{- define "setline.secretEnv" -}}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef: { name: {{ index . 1 | quote }}, key: {{ index . 2 | quote }} }
{{- end -}}

{{/* A URL that the values give in either way. Takes (list $ variable section). */}}
{{- define "setline.urlEnv" -}}
{{- $given := get (first .).Values (last .) -}}
{{- if $given.urlFrom.name -}}
{{ include "setline.secretEnv" (list (index . 1) $given.urlFrom.name $given.urlFrom.key) }}
{{- else if $given.url -}}
{{ include "setline.secretEnv" (list (index . 1) (printf "%s-urls" (include "setline.name" (first .))) (last .)) }}
{{- end -}}
{{- end -}}

{{/* The user's key, or else the chart's. Takes (list $ variable reference). */}}
{{- define "setline.keyEnv" -}}
{{- if (last .).name -}}
{{ include "setline.secretEnv" (list (index . 1) (last .).name (last .).key) }}
{{- else -}}
{{ include "setline.generatedEnv" (list (first .) (index . 1) (index . 1)) }}
{{- end -}}
{{- end -}}

{{/* Something that the chart generated. Takes (list $ variable key). */}}
{{- define "setline.generatedEnv" -}}
{{ include "setline.secretEnv" (list (index . 1) (printf "%s-keys" (include "setline.name" (first .))) (last .)) }}
{{- end -}}

{{- define "setline.databaseEnv" -}}
{{- if include "setline.brings" (list . "postgresql") -}}
{{ include "setline.generatedEnv" (list . "POSTGRES_PASSWORD" "POSTGRES_PASSWORD") }}
- name: SETLINE_DATABASE_URL
  value: postgres://setline:$(POSTGRES_PASSWORD)@{{ include "setline.name" . }}-postgresql/setline
{{- else -}}
{{ include "setline.urlEnv" (list . "SETLINE_DATABASE_URL" "postgresql") }}
- { name: PGSSLMODE, value: {{ .Values.postgresql.sslMode }} }
{{- if .Values.postgresql.caSecret }}
- { name: PGSSLROOTCERT, value: /etc/setline/ca/postgresql.crt }
{{- end }}
{{- end -}}
{{- end -}}

{{- define "setline.brokerEnv" -}}
{{- if include "setline.brings" (list . "rabbitmq") -}}
{{ include "setline.generatedEnv" (list . "RABBITMQ_PASSWORD" "RABBITMQ_PASSWORD") }}
- name: SETLINE_AMQP_URL
  value: amqp://setline:$(RABBITMQ_PASSWORD)@{{ include "setline.name" . }}-rabbitmq/%2f
{{- else -}}
{{ include "setline.urlEnv" (list . "SETLINE_AMQP_URL" "rabbitmq") }}
{{- if .Values.rabbitmq.caSecret }}
- { name: SSL_CERT_FILE, value: /etc/setline/ca/rabbitmq.crt }
# The file alone would replace the public authorities, which receivers need.
- { name: SSL_CERT_DIR, value: /etc/ssl/certs }
{{- end }}
{{- end -}}
{{- end -}}

{{/* Takes (list $ role). */}}
{{- define "setline.serverEnv" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{- $ports := (get $values (last .)).ports -}}
{{- $plain := dict
  "SETLINE_LISTEN" (printf "%s:%v" $values.listenAddress $ports.http)
  "SETLINE_METRICS_LISTEN" (printf "%s:%v" $values.listenAddress $ports.metrics)
  "SETLINE_EGRESS_ALLOW" (join "," $values.egressAllow)
  "SETLINE_SMTP_FROM" $values.smtp.from -}}
{{- $ownTempo := ternary (printf "http://%s-tempo:%d" (include "setline.name" $root) (ternary 4317 4318 (eq $values.tracing.protocol "grpc"))) "" $values.trial.monitoring -}}
{{- with $values.tracing.endpoint | default $ownTempo -}}
{{- $_ := merge $plain (dict
  "OTEL_EXPORTER_OTLP_ENDPOINT" .
  "OTEL_EXPORTER_OTLP_PROTOCOL" $values.tracing.protocol
  "OTEL_RESOURCE_ATTRIBUTES" (printf "k8s.namespace.name=%s,k8s.pod.name=$(POD_NAME)" $root.Release.Namespace)) -}}
{{- end -}}
- name: POD_NAME
  valueFrom:
    fieldRef: { fieldPath: metadata.name }
{{ include "setline.databaseEnv" $root }}
{{ include "setline.brokerEnv" $root }}
{{ include "setline.keyEnv" (list $root "SETLINE_MASTER_KEY" $values.masterKeyFrom) }}
{{- if $values.oldMasterKeyFrom.name }}
{{ include "setline.keyEnv" (list $root "SETLINE_MASTER_KEY_OLD" $values.oldMasterKeyFrom) }}
{{- end }}
{{- with include "setline.urlEnv" (list $root "SETLINE_SMTP_URL" "smtp") }}
{{ . }}
{{- end }}
{{- if eq (last .) "ingest" }}
{{ include "setline.keyEnv" (list $root "SETLINE_OWNER_KEY" $values.ownerKeyFrom) }}
{{- $_ := set $plain "SETLINE_PUBLIC_URL" (include "setline.publicUrl" $root) }}
{{- with $values.monitoring.grafanaUrl | default (ternary "http://localhost:3000" "" $values.trial.monitoring) }}
{{- $_ := set $plain "SETLINE_TRACE_URL" (printf "%s/d/setline-trace?var-trace={traceId}" (trimSuffix "/" .)) }}
{{- end }}
{{- end }}
{{- range $name, $value := $values.env }}
{{- /* Through JSON, because Helm would print a large number as 2.097152e+06. */}}
{{- $_ := set $plain $name (ternary $value (toJson $value) (kindIs "string" $value)) }}
{{- end }}
{{- range $name, $value := $plain }}
{{- if $value }}
- { name: {{ $name }}, value: {{ quote $value }} }
{{- end }}
{{- end }}
{{- end -}}

{{/* What the migration and the server have in common. Takes (list $ role). */}}
{{- define "setline.container" -}}
{{- $values := (first .).Values -}}
image: {{ required "set `image` to the image that you built from deploy/Dockerfile (setline deploy --image)" $values.image | quote }}
imagePullPolicy: {{ $values.imagePullPolicy }}
resources: {{ toJson (get $values (last .)).resources }}
securityContext:
  {{- include "setline.noPrivileges" . | nindent 2 }}
  readOnlyRootFilesystem: true
terminationMessagePolicy: FallbackToLogsOnError
{{- with $values.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
{{- if or $values.postgresql.caSecret $values.rabbitmq.caSecret }}
volumeMounts:
  - { name: ca, mountPath: /etc/setline/ca, readOnly: true }
{{- end }}
{{- end -}}
