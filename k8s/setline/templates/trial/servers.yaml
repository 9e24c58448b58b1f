{{- define "setline.trial.postgresql" -}}
name: postgresql
uid: 999
ports: [5432]
memory: 1Gi
dataPath: /var/lib/postgresql
container:
  args: [-c, max_connections=300]
  env:
    - { name: POSTGRES_USER, value: setline }
    {{- include "setline.generatedEnv" (list . "POSTGRES_PASSWORD" "POSTGRES_PASSWORD") | nindent 4 }}
{{- end -}}

{{- define "setline.trial.rabbitmq" -}}
name: rabbitmq
uid: 999
ports: [5672]
# For producers.
clusterWide: true
memory: 1Gi
dataPath: /var/lib/rabbitmq
config:
  # Left alone, RabbitMQ may size itself by the node's memory.
  20-setline.conf: |
    total_memory_available_override_value = 1GB
mounts:
  - { name: config, mountPath: /etc/rabbitmq/conf.d/20-setline.conf, subPath: 20-setline.conf }
container:
  # Some volumes are opened to the pod's group at each start, and Erlang refuses such a cookie.
  command: [sh, -c, "rm -f /var/lib/rabbitmq/.erlang.cookie && exec docker-entrypoint.sh rabbitmq-server"]
  env:
    - { name: RABBITMQ_DEFAULT_USER, value: setline }
    {{- include "setline.generatedEnv" (list . "RABBITMQ_DEFAULT_PASS" "RABBITMQ_PASSWORD") | nindent 4 }}
{{- end -}}

{{- range $server := list "postgresql" "rabbitmq" }}
{{- if include "setline.brings" (list $ $server) }}
{{- include "setline.trialServer" (list $ (include (print "setline.trial." $server) $ | fromYaml)) }}
{{- end }}
{{- end }}
