# stock 1.34.3 create: SILENT
# expect: deny app-protocol-transport
apiVersion: v1
kind: Service
metadata:
  name: mysql-over-udp
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: query
    port: 9030
    protocol: UDP
    appProtocol: mysql
