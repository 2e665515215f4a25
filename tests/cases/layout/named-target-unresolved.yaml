# stock 1.34.3 create: SILENT
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: named-target-unresolved
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    targetPort: nowhere
