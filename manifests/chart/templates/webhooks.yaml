{{- range $hook := list "mutate" "validate" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ eq $hook "mutate" | ternary "Mutating" "Validating" }}WebhookConfiguration
metadata:
  {{- include "portkeeper.clusterMetadata" $ | nindent 2 }}
  {{- if eq $.Values.certificates.source "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/portkeeper-root
  {{- end }}
webhooks:
  - name: {{ $hook }}.portkeeper.io
    admissionReviewVersions: [v1]
    # The mutator claims node ports, but not on a dry run.
    sideEffects: NoneOnDryRun
    failurePolicy: {{ $.Values.webhook.failurePolicy }}
    timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
    {{- if eq $hook "mutate" }}
    # The hash must cover what later webhooks change.
    reinvocationPolicy: IfNeeded
    {{- end }}
    clientConfig:
      service:
        name: portkeeper
        namespace: {{ $.Release.Namespace | quote }}
        path: /{{ $hook }}
        port: {{ $.Values.webhook.port }}
      {{- if eq $.Values.certificates.source "secret" }}
      caBundle: {{ required "certificates.source: secret needs certificates.caBundle" $.Values.certificates.caBundle | b64enc }}
      {{- end }}
    {{- if $.Values.webhook.staticRules }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [services], scope: Namespaced}
    {{- else }}
    # No rules: the first ready replica adds them, so an install that never starts blocks nothing.
    {{- end }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ concat (list "kube-system" $.Release.Namespace) $.Values.webhook.excludedNamespaces | uniq | toJson }}
    matchConditions:
      - name: not-the-api-server
        expression: "request.namespace != 'default' || !has(request.name) || request.name != 'kubernetes'"
      - name: not-terminating
        expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp)"
{{- end }}
