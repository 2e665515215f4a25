# stock 1.34.3 create: SILENT
# expect: warn app-protocol-typo
apiVersion: v1
kind: Service
metadata:
  name: appproto-unknown-k8s-prefix
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    appProtocol: kubernetes.io/nothing
