{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- range $role := list "ingest" "dispatcher" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "setline.metadata" (list $ $role) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "setline.selector" (list $ $role) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: metrics }]
      from: {{ prepend $policy.metricsFrom (dict "podSelector" dict) | toJson }}
    {{- if eq $role "ingest" }}
    - ports: [{ port: http }]
      {{- with $policy.apiFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
  # The same for both, because ingest sends tests and confirmations.
  egress:
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
        {{- range $policy.privatePorts }}
        - { port: {{ . }}, protocol: TCP }
        {{- end }}
    # Receivers. This is a second fence behind Setline's own check of addresses.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: { cidr: "2000::/3" }
        {{- range $.Values.egressAllow }}
        - ipBlock: { cidr: {{ quote . }} }
        {{- end }}
    {{- with $policy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
