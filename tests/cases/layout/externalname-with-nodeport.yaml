# stock 1.34.3 create: SILENT
# expect: warn external-name-node-port
apiVersion: v1
kind: Service
metadata:
  name: externalname-with-nodeport
spec:
  type: ExternalName
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    nodePort: 30010
  externalName: db.example.test
