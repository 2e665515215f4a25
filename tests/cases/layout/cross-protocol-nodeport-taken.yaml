# stock 1.34.3 create: REJECTED
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: cross-protocol-nodeport-taken
spec:
  type: NodePort
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    protocol: UDP
    nodePort: 31999
