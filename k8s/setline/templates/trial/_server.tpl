{{/*
One single-node server with a disk. Takes (list $ server), where the server has a name, uid, ports
(the first is probed), memory, dataPath and container, and may have config files and more volumes.
*/}}
{{- define "setline.trialServer" -}}
{{- $root := first . -}}
{{- $server := last . -}}
{{- $it := list $root $server.name -}}
{{- $name := printf "%s-%s" (include "setline.name" $root) $server.name -}}
{{- $trial := $root.Values.trial -}}
{{- with $server.config }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "setline.metadata" $it | nindent 2 }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "setline.metadata" $it | nindent 2 }}
spec:
  selector:
    {{- include "setline.selector" $it | nindent 4 }}
  ports:
    {{- range $server.ports }}
    - { name: tcp-{{ . }}, port: {{ . }} }
    {{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "setline.metadata" $it | nindent 2 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels:
      {{- include "setline.selector" $it | nindent 6 }}
  template:
    metadata:
      # Without Setline's version, so that an upgrade does not restart the server.
      labels:
        {{- include "setline.selector" $it | nindent 8 }}
      annotations:
        checksum/config: {{ toJson $server.config | sha256sum | quote }}
    spec:
      {{- include "setline.podBasics" (list $root $server.uid) | nindent 6 }}
      containers:
        - name: {{ $server.name }}
          image: {{ get $trial.images $server.name | quote }}
          {{- toYaml $server.container | nindent 10 }}
          securityContext:
            {{- include "setline.noPrivileges" . | nindent 12 }}
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: {{ $server.memory }} }
          ports:
            {{- range $server.ports }}
            - containerPort: {{ . }}
            {{- end }}
          readinessProbe:
            tcpSocket: { port: {{ first $server.ports }} }
            periodSeconds: 5
          volumeMounts:
            - { name: data, mountPath: {{ $server.dataPath }} }
            {{- with $server.mounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      {{- with $server.mounts }}
      volumes:
        - { name: config, configMap: { name: {{ $name }} } }
        {{- with $server.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $trial.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ $trial.storage }} }
{{- if $root.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "setline.metadata" $it | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "setline.selector" $it | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        {{- range $server.ports }}
        - port: {{ . }}
        {{- end }}
      from:
        {{- if $server.clusterWide }}
        - namespaceSelector: {}
        {{- else }}
        - podSelector:
            matchLabels:
              {{- include "setline.releaseSelector" $root | nindent 14 }}
        {{- end }}
{{- end }}
{{- end -}}
