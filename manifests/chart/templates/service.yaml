apiVersion: v1
kind: Service
metadata:
  {{- include "portkeeper.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "portkeeper.selector" . | nindent 4 }}
  ports:
    - name: https
      port: {{ .Values.webhook.port }}
      targetPort: https
    - name: admin
      port: 8080
      targetPort: admin
