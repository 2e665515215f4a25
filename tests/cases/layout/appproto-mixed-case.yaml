# stock 1.34.3 create: SILENT
# expect: warn app-protocol-typo
apiVersion: v1
kind: Service
metadata:
  name: appproto-mixed-case
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: query
    port: 9030
    appProtocol: MySQL
