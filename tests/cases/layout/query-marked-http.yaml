# stock 1.34.3 create: SILENT
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: query-marked-http
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: query
    port: 9030
    appProtocol: http
