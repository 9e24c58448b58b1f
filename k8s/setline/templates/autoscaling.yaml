{{- define "setline.scalingBehavior" -}}
# Each change of dispatchers hands channels over, so go in steps.
scaleUp:
  policies: [{ type: Pods, value: 2, periodSeconds: 60 }]
scaleDown:
  stabilizationWindowSeconds: 300
  policies: [{ type: Pods, value: 1, periodSeconds: 60 }]
{{- end -}}

{{- range $role := list "ingest" "dispatcher" }}
{{- $own := get $.Values $role }}
{{- $scaling := $own.autoscaling }}
{{- if eq $scaling.kind "hpa" }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "setline.metadata" (list $ $role) | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "setline.name" $ }}-{{ $role }} }
  minReplicas: {{ max 1 $own.replicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  behavior:
    {{- include "setline.scalingBehavior" . | nindent 4 }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ $scaling.cpuPercent }} }
{{- else if eq $scaling.kind "keda" }}
{{- $ownPrometheus := ternary (printf "http://%s-prometheus.%s:9090" (include "setline.name" $) $.Release.Namespace) "" $.Values.trial.monitoring }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "setline.metadata" (list $ $role) | nindent 2 }}
spec:
  scaleTargetRef: { name: {{ include "setline.name" $ }}-{{ $role }} }
  # Never none: the dispatchers are what measures the wait.
  minReplicaCount: {{ max 1 $own.replicas }}
  maxReplicaCount: {{ $scaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        {{- include "setline.scalingBehavior" . | nindent 8 }}
  triggers:
    # Not the backlog, which also counts messages that wait for a retry or a rate limit.
    - type: prometheus
      metricType: Value
      metadata:
        serverAddress: {{ $scaling.prometheusUrl | default $ownPrometheus | required "keda needs dispatcher.autoscaling.prometheusUrl" | quote }}
        query: max(setline_oldest_due_seconds{job="{{ include "setline.job" $ }}"})
        threshold: {{ quote $scaling.dueSeconds }}
    # Keeps the replicas that have caught up but are still needed.
    - type: cpu
      metricType: Utilization
      metadata: { value: {{ quote $scaling.cpuPercent }} }
{{- end }}
{{- end }}
