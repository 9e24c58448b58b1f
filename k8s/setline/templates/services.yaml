apiVersion: v1
kind: Service
metadata:
  {{- include "setline.metadata" (list . "api") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "setline.selector" (list . "ingest") | nindent 4 }}
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http }
{{- range $role := list "ingest" "dispatcher" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "setline.metadata" (list $ $role) | nindent 2 }}
spec:
  clusterIP: None
  # The metrics of a pod that is not ready say why.
  publishNotReadyAddresses: true
  selector:
    {{- include "setline.selector" (list $ $role) | nindent 4 }}
  ports:
    - { name: metrics, port: {{ (get $.Values $role).ports.metrics }}, targetPort: metrics }
{{- end }}
