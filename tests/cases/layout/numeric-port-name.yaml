# stock 1.34.3 create: SILENT
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: numeric-port-name
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: '8080'
    port: 80
