# stock 1.34.3 create: SILENT
# expect: warn target-protocol-conflict
apiVersion: v1
kind: Service
metadata:
  name: same-target-conflicting-appproto
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: web
    port: 80
    targetPort: 9030
    appProtocol: http
  - name: query
    port: 9030
    targetPort: 9030
    appProtocol: mysql
