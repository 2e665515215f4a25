# stock 1.34.3 create: SILENT
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: same-target-twice
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: http
    port: 80
    targetPort: 8080
  - name: https
    port: 443
    targetPort: 8080
