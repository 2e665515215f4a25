# stock 1.34.3 create: SILENT
# expect: warn name-protocol-mismatch
apiVersion: v1
kind: Service
metadata:
  name: name-contradicts-appproto
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: grpc-api
    port: 80
    appProtocol: mysql
