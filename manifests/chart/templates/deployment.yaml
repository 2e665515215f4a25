{{- $fromFiles := ne .Values.certificates.source "builtin" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "portkeeper.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- $isAlone := eq (int .Values.replicas) 1 }}
  {{- if $isAlone }}
  # A lone replica must be ready before the API server can call it, and so before the rules are there.
  minReadySeconds: 10
  {{- end }}
  strategy:
    {{- if and .Values.hostNetwork (not $isAlone) }}
    # A further pod would need a further node for its ports.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "portkeeper.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "portkeeper.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: portkeeper
      # A Service named portkeeper would otherwise set PORTKEEPER_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      # Counts only this rollout's pods, and only nodes that could take one.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "portkeeper.selector" . | nindent 14 }}
      # A second constraint would switch the first off on nodes that have no zone.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    {{- include "portkeeper.selector" . | nindent 20 }}
      priorityClassName: {{ .Values.priorityClassName | default "portkeeper" | quote }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      containers:
        - name: portkeeper
          image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --policy=/etc/portkeeper/policy.yaml
            {{- if ne (int .Values.containerPorts.https) 8443 }}
            - --listen=:{{ .Values.containerPorts.https }}
            {{- end }}
            {{- if ne (int .Values.containerPorts.admin) 8080 }}
            - --admin-listen=:{{ .Values.containerPorts.admin }}
            {{- end }}
            {{- if $fromFiles }}
            - --tls-cert=/etc/portkeeper-tls/tls.crt
            - --tls-key=/etc/portkeeper-tls/tls.key
            {{- end }}
            {{- if .Values.certificates.clientCA }}
            - --client-ca=/etc/portkeeper/client-ca.crt
            {{- end }}
            {{- if .Values.policyReports }}
            - --policy-reports
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: PORTKEEPER_POD_TEMPLATE_HASH
              valueFrom:
                # Server-side apply compares this whole, so the default is spelled out.
                fieldRef: {apiVersion: v1, fieldPath: "metadata.labels['pod-template-hash']"}
          ports:
            - {name: https, containerPort: {{ .Values.containerPorts.https }}}
            - {name: admin, containerPort: {{ .Values.containerPorts.admin }}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- with .Values.securityContext }}
          securityContext:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          volumeMounts:
            - {name: policy, mountPath: /etc/portkeeper, readOnly: true}
            {{- if $fromFiles }}
            - {name: tls, mountPath: /etc/portkeeper-tls, readOnly: true}
            {{- end }}
      volumes:
        - name: policy
          # Without it, a replica starts from the last good policy.
          configMap: {name: portkeeper-policy, optional: true}
        {{- if $fromFiles }}
        - name: tls
          secret: {secretName: {{ .Values.certificates.secretName | quote }}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "portkeeper.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "portkeeper.selector" . | nindent 6 }}
