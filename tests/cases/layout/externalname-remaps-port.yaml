# stock 1.34.3 create: SILENT
# expect: warn port-remap-ignored
apiVersion: v1
kind: Service
metadata:
  name: externalname-remaps-port
spec:
  type: ExternalName
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    targetPort: 8080
  externalName: db.example.test
