{{- if eq .Values.certificates.source "cert-manager" }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: portkeeper-self-signed
  namespace: {{ .Release.Namespace | quote }}
spec:
  selfSigned: {}
---
# A CA of its own, so that renewing the server's certificate leaves the caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: portkeeper-root
  namespace: {{ .Release.Namespace | quote }}
spec:
  isCA: true
  commonName: portkeeper-root
  secretName: portkeeper-root
  duration: 43800h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: portkeeper-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "portkeeper.metadata" . | nindent 2 }}
spec:
  ca: {secretName: portkeeper-root}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "portkeeper.metadata" . | nindent 2 }}
spec:
  dnsNames: [portkeeper.{{ .Release.Namespace }}.svc]
  secretName: {{ .Values.certificates.secretName | quote }}
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: portkeeper}
{{- end }}
