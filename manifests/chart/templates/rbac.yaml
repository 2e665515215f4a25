apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "portkeeper.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "portkeeper.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [portkeeper.io]
    resources: [nodeportrecords]
    verbs: [get, list, watch, create, update, delete]
  # The server defines its records itself, so that no uninstall deletes them.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [nodeportrecords.portkeeper.io]
    verbs: [create, patch]
  # What names a Service's ports.
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes, tlsroutes, tcproutes, udproutes]
    verbs: [list, watch]
  - {apiGroups: [route.openshift.io], resources: [routes], verbs: [list, watch]}
  - {apiGroups: [monitoring.coreos.com], resources: [servicemonitors], verbs: [list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [portkeeper]
    {{- $writesBundle := hasPrefix "replicas" (include "portkeeper.bundleWriter" .) }}
    verbs: [get{{ if or $writesBundle (not .Values.webhook.staticRules) }}, patch{{ end }}]
  {{- if .Values.policyReports }}
  - apiGroups: [wgpolicyk8s.io, openreports.io]
    resources: [policyreports, reports]
    verbs: [list]
  - apiGroups: [wgpolicyk8s.io, openreports.io]
    resources: [policyreports, reports]
    resourceNames: [portkeeper]
    verbs: [create, patch, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "portkeeper.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: portkeeper}
subjects:
  - {kind: ServiceAccount, name: portkeeper, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "portkeeper.metadata" . | nindent 2 }}
rules:
  # For the journal, and for the invalid creates that ask for the range and whether a port is free.
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
  - apiGroups: [""]
    resources: [services, services/status]
    resourceNames: [portkeeper-journal]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [portkeeper-policy]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [portkeeper-policy-last-good, portkeeper-pools]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  {{- if eq .Values.certificates.source "builtin" }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [portkeeper-ca]
    verbs: [get, list, watch, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "portkeeper.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: portkeeper}
subjects:
  - {kind: ServiceAccount, name: portkeeper, namespace: {{ .Release.Namespace | quote }}}
