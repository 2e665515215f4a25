# stock 1.34.3 create: SILENT
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: name-http-on-3306
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: http-db
    port: 3306
