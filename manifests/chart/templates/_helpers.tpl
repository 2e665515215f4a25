{{- define "portkeeper.selector" -}}
app.kubernetes.io/name: portkeeper
{{- end }}

{{/* Names are fixed: a cluster has one portkeeper, and the server looks its objects up by name. */}}
{{- define "portkeeper.metadata" -}}
name: portkeeper
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "portkeeper.selector" . | nindent 2 }}
{{- end }}

{{- define "portkeeper.clusterMetadata" -}}
name: portkeeper
labels:
  {{- include "portkeeper.selector" . | nindent 2 }}
{{- end }}
