{{- $fromFiles := ne .Values.certificates.source "builtin" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "portkeeper.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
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
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "portkeeper.selector" $ | nindent 14 }}
        {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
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
          ports:
            - {name: https, containerPort: 8443}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/portkeeper, readOnly: true}
            {{- if $fromFiles }}
            - {name: tls, mountPath: /etc/portkeeper-tls, readOnly: true}
            {{- end }}
      volumes:
        - name: policy
          configMap: {name: portkeeper-policy}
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
