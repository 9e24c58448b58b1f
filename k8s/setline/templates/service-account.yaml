apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "setline.metadata" (list . "pods") | nindent 2 }}
automountServiceAccountToken: false
