# stock 1.34.3 create: SILENT
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: pin-in-dynamic-band
spec:
  type: NodePort
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    nodePort: 31999
